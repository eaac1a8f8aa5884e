import shutil
from unittest.mock import Mock

import keras
import mlflow
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import accuracy_score

import tfbach
from tests import tiny
from tfbach.training import folds


def probabilities(table):
    return table.filter(like="p_").to_numpy()


def test_a_run_has_its_files_and_tests_on_new_patients(run):
    assert sorted(path.name for path in run.folder.iterdir()) == [
        *("calibration.csv", "config.toml", "figures", "history.csv", "metrics.json"),
        *("model.keras", "predictions.csv", "report.html", "review.npz", "run.json", "splits.csv"),
        *("test_samples.csv", "validation.csv"),
    ]
    assert sorted(path.stem for path in (run.folder / "figures").glob("*.svg")) == [
        *("confidence", "confusion", "embeddings", "history", "roc")
    ]
    table, splits = run.predictions, run.splits
    assert list(table) == [
        "id",
        "label",
        "prediction",
        "p_blue",
        "p_green",
        "p_red",
        "patient",
        "review",
        "reason",
    ]
    assert run.metrics["accuracy"] == accuracy_score(table["label"], table["prediction"]) == 1
    assert set(table["id"]) == set(splits.query("part == 'test'")["id"])
    assert splits.groupby("patient")["part"].nunique().max() == 1
    assert (run.settings.optimizer, run.settings.dropout, run.settings.scale) == ("adam", 0.6, 0.5)


def test_the_whole_graph_on_pixels_equals_the_head_on_cached_features(run, manifest):
    cohort = tfbach.inspect(manifest)
    test = tfbach.split(cohort).test
    model = tfbach.load_model(run.folder / "model.keras")
    whole = model.predict(tfbach.dataset(cohort, test, scan=3, batch_size=4), verbose=0)
    expected = run.predictions.set_index("id").loc[[sample.id for sample in test]]
    np.testing.assert_allclose(whole, probabilities(expected), atol=1e-5)


def test_a_runs_config_gives_the_same_run_even_when_tracking_fails(
    run, manifest, tmp_path, monkeypatch, caplog
):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "unknown://store")
    again = tfbach.train(manifest, tmp_path / "again", config=run.folder / "config.toml")
    tiny.assert_same_answers(again, run)
    assert "MLflow could not be written to" in caplog.text


def test_the_run_is_in_mlflow(run):
    client = mlflow.MlflowClient()
    experiment = client.get_experiment_by_name("tfbach").experiment_id
    (logged,) = client.search_runs(
        [experiment], f"tags.folder = '{run.folder}' and params.scan = '3'"
    )
    assert logged.info.status == "FINISHED"
    assert logged.data.params["data_fingerprint"] == run.record.data
    assert "version_tensorflow" in logged.data.params
    assert logged.data.metrics["test_accuracy"] == run.metrics["accuracy"]
    curve = client.get_metric_history(logged.info.run_id, "val_loss")
    np.testing.assert_allclose([point.value for point in curve], run.history["val_loss"])
    assert "report.html" in [file.path for file in client.list_artifacts(logged.info.run_id)]


def test_a_final_run_claims_no_test_figure(manifest, quick, tmp_path):
    final = tfbach.train(manifest, tmp_path / "final", final=True, **quick | {"head": "mean"})
    assert (final.metrics["n"], final.metrics["accuracy"], len(final.predictions)) == (0, None, 0)
    assert set(final.splits["part"]) == {"train", "validation"}


def test_every_unreadable_sample_is_listed_before_training(manifest, quick, tmp_path):
    data = shutil.copytree(manifest.parent, tmp_path / "data")
    for name in ("red/01.png", "blue/03.png"):
        (data / name).write_bytes((data / name).read_bytes()[:3000])
    with pytest.raises(tfbach.TfbachError, match=r"(?s)not started.*blue/03.png.*red/01.png"):
        tfbach.train(data / "manifest.csv", tmp_path / "run", **quick)
    (data / "green/00.png").write_bytes(b"")
    with pytest.raises(tfbach.TfbachError, match=r"(?s)green/00.png.*blue/03.png.*red/01.png"):
        tfbach.train(data / "manifest.csv", tmp_path / "run", **quick)
    assert not (tmp_path / "run").exists()


def test_a_loss_that_turns_nan_is_an_error(manifest, quick, tmp_path):
    with pytest.raises(tfbach.TfbachError, match=r"NaN.*--learning-rate"):
        tfbach.train(manifest, tmp_path / "run", **quick | {"learning_rate": 1e38, "head": "mean"})
    assert not (tmp_path / "run").exists()


def test_regions_are_trained_on_with_the_papers_settings_for_them(slides, quick, tmp_path):
    run = tfbach.train(slides, tmp_path / "run", **quick, normal="windows", window=3)
    assert (run.settings.optimizer, run.settings.dropout) == ("rmsprop", 0.5)
    assert "Normal" in run.classes
    assert run.metrics["by_patch_count"]["n"] == run.metrics["n"]
    by_slide = run.splits.groupby(run.splits["id"].str.partition("#")[0])["part"]
    assert by_slide.nunique().max() == 1
    predicted = tfbach.predict(run, slides, precision="float32").table.set_index("id")
    tested = run.predictions.query("label != 'Normal'")
    np.testing.assert_allclose(
        probabilities(predicted.loc[tested["id"]]), probabilities(tested), atol=1e-5
    )


def test_crossval_goes_on_from_its_finished_folds(manifest, quick, tmp_path, monkeypatch):
    options, trained, original = quick | {"group": "site"}, [], folds._train_fold

    def train_fold(plan, fold, *rest):
        trained.append(fold.index)
        if trained == [1, 2]:
            raise KeyboardInterrupt
        original(plan, fold, *rest)

    monkeypatch.setattr(folds, "_train_fold", train_fold)
    with pytest.raises(KeyboardInterrupt):
        tfbach.crossval(manifest, tmp_path / "cv", **options)
    with pytest.raises(tfbach.TfbachError, match="unfinished"):
        tfbach.load(tmp_path / "cv")
    run = tfbach.crossval(manifest, tmp_path / "cv", **options)
    assert trained == [1, 2, 2, 3]
    assert run.predictions["id"].is_unique
    assert (run.metrics["n"], sorted(run.metrics["by_site"])) == (36, ["A", "B", "C"])

    ensemble = tfbach.load(run, precision="float32")
    image = np.asarray(tiny.picture("red", 9, (256, 256)))
    features = tfbach.encoder_of(ensemble.model)(image[None])[None]
    heads = [ensemble.model.get_layer(f"fold_{n}")(features) for n in (1, 2, 3)]
    np.testing.assert_allclose(ensemble.probabilities([image]), np.mean(heads, 0), atol=1e-5)


def test_shuffled_labels_score_at_chance_though_they_can_be_learnt_by_heart(quick, tmp_path):
    """Each patient has three nearly equal images, so any leak between folds would show."""
    rng = np.random.default_rng(0)
    rows = [("path", "label", "patient")]
    for patient, label in enumerate(rng.permutation(["a", "b"] * 24)):
        colour = rng.integers(40, 215, 3)
        for copy in range(3):
            image = tiny.Image.new("RGB", (8 + copy, 8), tuple(colour))
            image.save(tmp_path / f"{patient}-{copy}.png")
            rows.append((f"{patient}-{copy}.png", label, patient))
    data = tiny.write_manifest(tmp_path / "shuffled.csv", rows)
    options = {"folds": 3, "epochs": 60, "patience": 0, "units": 64, "dropout": 0, "l2": 0}
    run = tfbach.crossval(
        data, tmp_path / "cv", **quick | options | {"head": "lstm", "batch_size": 32}
    )
    assert run.history.query("epoch == 60")["accuracy"].mean() > 0.85
    assert 0.3 < run.metrics["accuracy"] < 0.7


def test_the_baseline_fine_tunes_on_the_same_split(run, manifest, quick, tmp_path):
    options = tiny.EPOCHS | {"epochs": 3, "window": 2, "learning_rate": 0.05}
    baseline = tfbach.baseline(manifest, tmp_path / "baseline", **options)
    pd.testing.assert_frame_equal(baseline.splits, run.splits)
    assert (baseline.settings.optimizer, baseline.metrics["accuracy"]) == ("sgdm", 1)
    tuned, frozen = (tfbach.load(each, precision="float32") for each in (baseline, run))
    assert tuned.views[0].key != frozen.views[0].key
    paths = [manifest.parent / name for name in baseline.predictions["id"]]
    np.testing.assert_allclose(
        probabilities(tuned.predict(paths).table), probabilities(baseline.predictions), atol=1e-5
    )


def test_a_resumed_run_refuses_a_replaced_encoder_and_takes_an_equal_model(
    manifest, tmp_path, monkeypatch
):
    def encoder(seed):
        start = keras.initializers.RandomNormal(stddev=0.01, seed=seed)
        return keras.Sequential(
            [keras.Input((8, 8, 3)), keras.layers.Conv2D(4, 3, kernel_initializer=start)]
        )

    def crossval(out, encoder):
        return tfbach.crossval(manifest, tmp_path / out, encoder=encoder, head="linear", folds=2)

    encoder(1).save(path := tmp_path / "one, two.keras")
    with monkeypatch.context() as patch:
        patch.setattr(
            "tfbach.training.pipeline.answer_test_part", Mock(side_effect=KeyboardInterrupt)
        )
        for out, given in (("file", str(path)), ("model", encoder(1))):
            with pytest.raises(KeyboardInterrupt):
                crossval(out, given)
    encoder(2).save(path)
    with pytest.raises(tfbach.TfbachError, match="differs in its encoder's weights"):
        crossval("file", str(path))
    monkeypatch.setattr(folds, "_train_fold", lambda *_: pytest.fail("A fold was trained again."))
    assert crossval("model", encoder(1)).metrics["accuracy"] == 1


def test_clearing_the_cache_never_breaks_a_training(manifest, quick, tmp_path, monkeypatch):
    monkeypatch.setenv("TFBACH_CACHE", str(tmp_path / "cache"))
    original = folds._train_fold

    def clear(*arguments):
        with pytest.raises(tfbach.TfbachError, match="nothing was removed"):
            tfbach.cache(clear=True)
        shutil.rmtree(tmp_path / "cache" / "features")
        original(*arguments)

    monkeypatch.setattr(folds, "_train_fold", clear)
    with pytest.raises(tfbach.TfbachError, match=r"removed or damaged while in use. Give the same"):
        tfbach.train(manifest, tmp_path / "run", **quick)
    assert tfbach.cache(clear=True).sizes["features"] == 0
