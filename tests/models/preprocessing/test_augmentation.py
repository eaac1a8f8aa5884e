import keras
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image, ImageEnhance

import tfbach
from tests import tiny
from tfbach.models.preprocessing.augmentation import RandomColour, RandomCrop, RandomOrientation

PATCH = np.asarray(tiny.picture("red", 0, (32, 32)))


def test_a_samples_patches_get_one_change_and_a_seed_fixes_it():
    batch = tf.RaggedTensor.from_row_lengths(np.stack([PATCH] * 5), [2, 3])
    augment = tfbach.Augmentation(0)
    first, again, other = (augment(batch, seed=np.array([n, 0])).values.numpy() for n in (1, 1, 2))
    assert (first == again).all()
    assert not (first == other).all()
    assert [(first[n] == first[n + 1]).all() for n in range(4)] == [True, False, True, True]
    assert (augment(batch, training=False).values.numpy() == PATCH).all()


def test_orientations_are_the_eight_of_numpy():
    turned = RandomOrientation(seed=0)(np.stack([PATCH] * 64)).numpy()
    expected = [np.rot90(each, n) for each in (PATCH, PATCH[::-1]) for n in range(4)]
    assert {each.tobytes() for each in turned} == {each.tobytes() for each in expected}


def test_a_crop_has_the_stated_share_of_the_area():
    ramp = np.dstack([*np.indices((64, 64)) * 255 / 63, np.full((64, 64), 9)]).astype("f")
    crops = RandomCrop(seed=0)(np.stack([ramp] * 100)).numpy()
    areas = np.ptp(crops[..., :2], axis=(1, 2)).prod(axis=1) / 255**2
    assert 0.449 < areas.min() < 0.5 < 0.85 < areas.max() < 0.901
    np.testing.assert_allclose(crops[..., 2], 9, atol=1e-3)


@pytest.mark.parametrize(("n", "kind"), [(0, "Brightness"), (1, "Contrast"), (2, "Color")])
def test_colour_changes_are_pillows(n, kind):
    draws = np.float32([0.5] * 4)
    draws[n] = 0
    changed = RandomColour(0.3, 0.3, 0.3).change(tf.cast(PATCH, tf.float32), tf.constant(draws))
    expected = getattr(ImageEnhance, kind)(Image.fromarray(PATCH)).enhance(0.7)
    np.testing.assert_allclose(changed, np.asarray(expected), atol=2)


def test_it_is_a_layer_of_a_users_model_that_acts_in_training_only(tmp_path):
    model = keras.Sequential([keras.Input((None, 32, 32, 3)), tfbach.Augmentation(1)])
    model.save(tmp_path / "model.keras")
    model, batch = keras.saving.load_model(tmp_path / "model.keras"), np.float32([[PATCH, PATCH]])
    assert (model.predict(batch, verbose=0) == batch).all()
    assert not (model(batch, training=True).numpy() == batch).all()


def test_a_dataset_augments_on_request_and_anew_in_each_epoch(manifest):
    cohort = tfbach.inspect(manifest)
    plain, augmented = (
        tfbach.dataset(cohort, cohort.samples[:2], downsamples="1,whole", augment=augment)
        for augment in (False, True)
    )
    epochs = [
        next(iter(data))[0][1].values.numpy() for data in (plain, plain, augmented, augmented)
    ]
    assert len({each.tobytes() for each in epochs}) == 3
    assert (epochs[2][0] == epochs[2][5]).all()
