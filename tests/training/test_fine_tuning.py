from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

import tfbach
from tests import tiny
from tfbach.commands.planning import make_plan
from tfbach.config import Settings, sources_of
from tfbach.extraction.sequences import ragged
from tfbach.models import end_to_end
from tfbach.models.encoders.encoder import build_encoder
from tfbach.models.graph import build_head
from tfbach.training import epochs

VIT = Path(__file__).parents[1] / "models" / "encoders" / "checkpoints" / "timm-vit"
TUNED = tiny.FEATURES | {"fine_tune": True, "epochs": 3, "encoder_learning_rate": 0.01}
LINEAR = TUNED | {"head": "linear", "learning_rate": 0.1, "downsamples": "whole"}


def probabilities(table):
    return table.filter(like="p_").to_numpy()


def test_gradients_accumulated_in_chunks_are_those_of_one_tape(monkeypatch):
    """Paths and tokens are dropped at random, so a second pass that drew anew would not agree.

    The expected gradients are TensorFlow's own, so this checks the hand-written ones too.
    """
    monkeypatch.setattr(end_to_end, "TRAINING_CHUNK", 3)
    monkeypatch.setattr("tfbach.models.encoders.regularisers.DROP_PATH", 0.6)
    settings = Settings(encoder=VIT, units=4, dropout=0, precision="float32")
    encoder = build_encoder(settings)
    factors = end_to_end.unfreeze(encoder, 0.5)
    assert 0 < len(factors) < len(encoder.weights)
    head = build_head(2 * encoder.output.shape[-1], 3, settings)
    model = end_to_end.EndToEnd(encoder, head, 0, token_share=0.5)
    model.compile("sgd", "sparse_categorical_crossentropy")
    patches = np.stack([tiny.picture("red", n, (32, 32)) for n in range(8)])
    rows = ragged([np.int32([[0, 3], [2, 3], [1, 3]]), np.int32([[4, 7], [5, 7], [6, 7]])])
    labels, start = tf.constant([0, 2]), [each.numpy() for each in model.variables]
    _, _, found = tf.function(model.gradients, autograph=False)((rows, patches), labels)

    for variable, value in zip(model.variables, start, strict=True):
        variable.assign(value)
    with tf.GradientTape() as tape:
        halves = ([0, 1], [1, 2], [3, 4], [4, 5], [6], [7])
        pieces = [model.regularised(patches[half], training=True) for half in halves]
        pieces[1], pieces[3] = pieces[1][1:], pieces[3][1:]
        features = tf.reshape(tf.gather(tf.concat(pieces, 0), rows.values), [6, -1])
        answers = head(rows.with_values(features), training=True)
        loss = tf.reduce_mean(keras.losses.sparse_categorical_crossentropy(labels, answers))
    assert not np.allclose(tf.concat(pieces, 0), encoder(patches), atol=1e-3)
    for got, expected in zip(found, tape.gradient(loss, model.trainable_variables), strict=True):
        np.testing.assert_allclose(got, tf.convert_to_tensor(expected), atol=1e-5)


@pytest.fixture(scope="module")
def tuned(manifest, quick, tmp_path_factory):
    return tfbach.train(manifest, tmp_path_factory.mktemp("runs") / "tuned", **LINEAR)


def test_the_encoder_learns_and_the_run_is_an_ordinary_one(tuned, manifest):
    predictor = tfbach.load(tuned, precision="float32")
    before = build_encoder(Settings(encoder="tiny")).get_weights()[0]
    assert np.abs(tfbach.encoder_of(predictor.model).get_weights()[0] - before).max() > 0.005
    assert tuned.metrics["accuracy"] == 1
    again = predictor.predict([manifest.parent / name for name in tuned.predictions["id"]]).table
    np.testing.assert_allclose(probabilities(again), probabilities(tuned.predictions), atol=1e-5)
    assert {"penalty", "optimizer"}.isdisjoint(tuned.used_settings)
    assert (tuned.used_settings["augment"], tuned.used_settings["patience"]) == (True, 0)


def test_it_resumes_to_the_same_result(tuned, manifest, tmp_path, monkeypatch):
    monkeypatch.setattr(epochs, "CHECKPOINT_SECONDS", -1)
    saved, original = [], epochs._Progress.save

    def save(self, path):
        original(self, path)
        saved.append(len(self.rows))
        if saved == [1]:
            raise KeyboardInterrupt

    monkeypatch.setattr(epochs._Progress, "save", save)
    with pytest.raises(KeyboardInterrupt):
        tfbach.train(manifest, tmp_path / "run", **LINEAR)
    run = tfbach.train(manifest, tmp_path / "run", config=tuned.folder / "config.toml")
    assert saved == [1, 2, 3]
    assert run.predictions.equals(tuned.predictions)


def test_crossval_on_regions_averages_each_folds_own_encoder_and_head(slides, quick, tmp_path):
    options = TUNED | {"units": 4, "downsamples": "1,2", "folds": 2, "epochs": 1, "window": 3}
    run = tfbach.crossval(slides, tmp_path / "run", **options)
    model = tfbach.load_model(run.folder / "model.keras")
    cohort, tested = tfbach.inspect(slides), run.splits.query("part == 'test'")
    for fold, ids in tested.groupby("fold")["id"]:
        samples = [sample for sample in cohort.samples if sample.id in set(ids)]
        views, _ = next(iter(tfbach.dataset(cohort, samples, downsamples="1,2")))
        joined = tf.concat([tfbach.encoder_of(model)(view.values) for view in views], 1)
        own = model.get_layer(f"fold_{fold}")(views[0].with_values(joined))
        expected = probabilities(run.predictions.set_index("id").loc[[s.id for s in samples]])
        # The report's answers have another temperature, which only scales the logits.
        found, then = (np.log(p / p[:, :1]).ravel() for p in (own.numpy(), expected))
        assert np.corrcoef(found, then)[0, 1] > 0.99999
    assert tfbach.export(run, tmp_path / "export").difference < 1e-4


def test_a_search_fine_tunes(manifest, quick, tmp_path):
    options = {n: v for n, v in LINEAR.items() if n != "encoder_learning_rate"} | {"epochs": 1}
    space = {"encoder_learning_rate": [1e-4, 0.05]}
    run = tfbach.tune(manifest, tmp_path / "run", space=space, **options)
    assert run.trials["val_loss"].nunique() == 2
    assert run.history["val_loss"][0] in run.trials["val_loss"].tolist()


def test_refit_trains_on_validation_patients_who_are_too_few_to_calibrate(
    manifest, quick, tmp_path
):
    options = LINEAR | {"epochs": 1, "refit": True}
    run = tfbach.train(manifest, tmp_path / "run", **options)
    assert run.splits["part"].value_counts().to_dict() == {"train": 30, "test": 6}
    assert run.metrics["temperatures"] == [1]
    assert "temperature" not in run.metrics["methods"]
    assert "probabilities are unscaled" in str(run)
    assert set(run.predictions["reason"]) == {"unvalidated"}

    cohort = tfbach.inspect(manifest)
    for needs in ({"split": "random"}, {"coverage": 0.5}, {"positive": "red", "sensitivity": 0.5}):
        plan = make_plan("train", cohort, None, sources_of("train", options | needs))
        (fold,) = plan.split.folds
        assert fold.validation or fold.calibration
