import gc

import keras
import numpy as np
import pandas as pd
import pytest
from tensorflow.python.framework.func_graph import FuncGraph

import tfbach
from tfbach.config import Settings
from tfbach.models.graph import build_head
from tfbach.training import epochs
from tfbach.training.batches import epoch_spans, feature_feed
from tfbach.training.epochs import compile_model, fit_epochs, stopping_point


@pytest.fixture(scope="module")
def overfitting(manifest, quick):
    """Makes a head and its data, with validation labels that training soon contradicts."""
    hypermodel = tfbach.hypermodel(manifest, {"scan": [2]}, **quick)
    encoded = hypermodel.encoded(hypermodel.plan.settings)
    settings = encoded.plan.settings.replace(
        epochs=8, window=4, batch_size=8, validate_every=1, keep="best"
    )
    fold = encoded.plan.split.folds[0]
    validation = encoded.examples(fold.validation)
    validation.labels[::3] = [(label + 1) % 3 for label in validation.labels[::3]]
    feed = feature_feed(encoded.examples(fold.train), validation, settings)
    return lambda: (compile_model(build_head(12, 3, settings), settings), feed, settings)


@pytest.fixture(scope="module")
def undisturbed(overfitting):
    return fit_epochs(*overfitting(), [0, 2])


def assert_same(one, other):
    assert one.epoch == other.epoch
    pd.testing.assert_frame_equal(one.history, other.history, check_exact=True)
    for a, b in zip(one.weights, other.weights, strict=True):
        np.testing.assert_array_equal(a, b)


def test_reading_patience_off_a_longer_run_equals_a_real_stop(overfitting, undisturbed):
    assert len(undisturbed[2].history) < len(undisturbed[0].history) == 8
    assert_same(undisturbed[2], fit_epochs(*overfitting(), [2])[2])

    head, feed, _ = overfitting()
    stopping = keras.callbacks.EarlyStopping(patience=2, restore_best_weights=True)
    history = feed.fit(head, epochs=8, callbacks=[stopping], verbose=0).history
    assert history["val_loss"] == undisturbed[2].history["val_loss"].tolist()
    np.testing.assert_array_equal(head.get_weights()[1], undisturbed[2].weights[1])


def test_training_goes_on_exactly_from_a_checkpoint(
    overfitting, undisturbed, tmp_path, monkeypatch
):
    monkeypatch.setattr(epochs, "CHECKPOINT_SECONDS", -1)
    head, feed, settings = overfitting()
    fit_epochs(head, feed, settings.replace(epochs=3), [0, 2], checkpoint=tmp_path / "state.npz")
    head, feed, settings = overfitting()
    head.set_weights([0 * weight for weight in head.get_weights()])
    resumed = fit_epochs(head, feed, settings, [0, 2], checkpoint=tmp_path / "state.npz")
    for patience in (0, 2):
        assert_same(resumed[patience], undisturbed[patience])


def test_a_finished_training_leaves_no_graph_behind(overfitting, undisturbed):
    def graphs():
        gc.collect()
        return sum(type(each) is FuncGraph and "step" in each.name for each in gc.get_objects())

    before = graphs()
    head, feed, settings = overfitting()
    fit_epochs(head, feed, settings.replace(epochs=1), [0])
    assert graphs() > before
    del head
    graphs()
    assert graphs() <= before


def test_an_equal_loss_uses_up_patience():
    assert stopping_point([3, 2, 2, 2.5, 1], 2) == (2, 4)
    assert stopping_point([3, 2, 2, 1], 2) == (4, None)
    assert stopping_point([3, 2, 4], 0) == (3, None)


def test_long_sequences_give_a_fresh_window_and_short_ones_stay_whole():
    epochs = [dict(epoch_spans([35_000, 2048, 3], Settings(), epoch)) for epoch in range(5)]
    assert all((spans[1], spans[2]) == (range(2048), range(3)) for spans in epochs)
    assert all(len(spans[0]) == 2048 and spans[0].stop <= 35_000 for spans in epochs)
    assert len({spans[0] for spans in epochs}) == 5


def test_patience_counts_only_the_epochs_that_are_checked():
    losses = [5, 1, 4, 3, 9, 0, 9, 4, 9, 9, 9, 3, 0, 0]
    assert stopping_point(losses, 2, every=4, keep="last") == (12, 12)
    assert stopping_point(losses, 2, every=4, keep="best") == (4, 12)
    assert stopping_point(losses[:11], 2, every=4, keep="last") == (11, None)
    assert stopping_point(losses[:3], 2, every=4, keep="best") == (3, None)


def test_by_default_the_average_of_the_epochs_is_validated_kept_and_resumed(
    overfitting, tmp_path, monkeypatch
):
    head, feed, _ = overfitting()
    each = []
    record = keras.callbacks.LambdaCallback(
        on_epoch_end=lambda *_: each.append(head.get_weights()[1])
    )
    feed.fit(head, epochs=4, callbacks=[record], verbose=0)

    monkeypatch.setattr(epochs, "CHECKPOINT_SECONDS", -1)
    for length in (2, 4):
        head, feed, _ = overfitting()
        fit = fit_epochs(head, feed, Settings(epochs=length), [2], checkpoint=tmp_path / "a.npz")[2]
    shares = [n * (n + 1) * (n + 2) for n in (1, 2, 3, 4)]
    np.testing.assert_allclose(fit.weights[1], np.average(each, 0, shares), atol=1e-6)
    head.set_weights(fit.weights)
    assert fit.history["val_loss"].iloc[-1] == pytest.approx(
        head.evaluate(feed.validation, verbose=0)[0]
    )


def test_a_refitted_fold_trains_once_on_all_but_its_test_part(manifest, quick, tmp_path):
    run = tfbach.crossval(manifest, tmp_path / "run", **quick | {"epochs": 2}, folds=2, refit=True)
    assert run.splits["part"].value_counts().to_dict() == {"train": 36, "test": 36}
    assert (run.settings.patience, run.metrics["validation_accuracy"]) == (0, None)
    assert run.history["val_loss"].isna().all()
    with pytest.raises(tfbach.TfbachError, match="no validation data for patience"):
        tfbach.train(manifest, tmp_path / "both", **quick, refit=True, patience=3)
