"""Whole slides and feature files, from training to an export."""

import h5py
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import tfbach
from tests import bags, tiny
from tfbach.cohort.kinds import slide as slide_kind
from tfbach.extraction import extract
from tfbach.training import batches

SLIDES = tiny.FEATURES | {"patch_size": bags.PATCH, "epochs": 3}


@pytest.fixture(scope="module")
def table(tmp_path_factory, quick):
    return bags.write_slides(tmp_path_factory.mktemp("bags"))


@pytest.fixture(scope="module")
def slide_run(table):
    return tfbach.train(table, table.parent / ".run", **SLIDES, coverage=0.5)


@pytest.fixture(scope="module")
def witness_table(tmp_path_factory):
    folder, rows = tmp_path_factory.mktemp("witnesses"), [("case_id", "slide_id", "label", "split")]
    for n, (features, label) in enumerate(bags.witness_bags(80, 300, 192, witnesses=3)):
        bags.write_features(folder / f"h5_files/s{n}.h5", features, "trident" if n else "clam")
        rows.append((f"P{n}", f"s{n}", label, "train" if n < 50 else "test"))
    return tiny.write_manifest(folder / "table.csv", rows)


@pytest.fixture(scope="module")
def feature_run(witness_table):
    return tfbach.train(witness_table, witness_table.parent / ".run", epochs=4)


def probabilities(predictions):
    assert not predictions.problems
    return predictions.table.filter(like="p_").to_numpy()


def test_slides_train_with_attention_and_the_lesion_explains_the_answer(slide_run, table, tmp_path):
    assert (slide_run.settings.head, slide_run.metrics["balanced_accuracy"]) == ("attention", 1)
    slide = table.parent / "tumor/s03.tiff"
    answers = tfbach.predict(slide_run, slide, explain=tmp_path / "why", explain_class="all")
    assert answers.table["prediction"].tolist() == ["tumor"]
    why = pd.read_csv(tmp_path / "why/contributions.csv").set_index(["class", "x", "y"])
    assert (len(why), len([*(tmp_path / "why").glob("*.png")])) == (2 * 16, 2)
    assert why["contribution"].idxmax() == ("tumor", 3 * 128, 2 * 128)
    assert why["contribution"].idxmin() == ("normal", 3 * 128, 2 * 128)


def test_a_map_shows_attention_and_encodes_nothing_that_training_did(
    slide_run, table, tmp_path, monkeypatch
):
    monkeypatch.setattr(extract, "_write", None)
    slide = table.parent / "tumor/s02.svs"
    found = tfbach.map(slide_run, slide, tmp_path / "map", precision="float32")
    lesion = found.patches.sort_values("attention").iloc[-1]
    assert (lesion["x"], lesion["y"], lesion["unfamiliar"]) == (3 * 128, 2 * 128, False)
    assert lesion["p_tumor"] > 0.5 < lesion["attention"]
    assert found.patches["attention"].sum() == pytest.approx(1)
    assert found.notes[0].startswith("The slide's answer is tumor")


def test_a_bilstm_reads_a_patients_tissue_in_scan_order_and_so_does_its_export(
    table, tmp_path, monkeypatch
):
    monkeypatch.setattr(slide_kind, "PIECE", 5)
    options = {"head": "bilstm", "units": 4, "downsamples": "1,2", "orientations": 2, "scan": 3}
    run = tfbach.train(
        table, tmp_path / "run", **SLIDES | options | {"epochs": 1}, per_patient=True
    )
    assert set(run.predictions["id"]) <= {f"P{n}" for n in range(12)}
    own = tfbach.predict(run, table, precision="float32")
    tested = own.table.set_index("id").loc[run.predictions["id"]].filter(like="p_")
    np.testing.assert_allclose(tested, run.predictions.filter(like="p_"), atol=1e-5)
    served = tfbach.predict(tfbach.export(run, tmp_path / "export").folder, table)
    np.testing.assert_allclose(probabilities(served), probabilities(own), atol=1e-5)


def test_a_long_bag_gives_patches_from_all_over_it_and_never_a_window():
    settings = tfbach.Settings(window=100)
    steps = dict(batches.bag_steps([50, 10_000], settings, 0))
    assert list(steps[0]) == list(range(50))
    assert (len(set(steps[1])), list(steps[1])) == (100, sorted(steps[1]))
    assert np.diff(steps[1], prepend=0, append=10_000).max() < 1000


@pytest.mark.parametrize("layout", ["trident", "clam", "stamp"])
def test_files_for_other_tools_hold_the_features_and_are_read_back(layout, table, tmp_path):
    options = tiny.FEATURES | {"patch_size": bags.PATCH}
    features = tfbach.features(table, tmp_path / "out", layout=layout, **options)
    (path,) = (tmp_path / "out").rglob("s00.h5")
    with h5py.File(path) as file:
        name, unit = ("feats", 0.5) if layout == "stamp" else ("features", 1)
        np.testing.assert_array_equal(file[name], features["normal/s00.svs"])
        assert file["coords"][:2].tolist() == [[128 * unit, 128 * unit], [256 * unit, 128 * unit]]
    found = tfbach.inspect(tmp_path / "out").samples
    assert [(s.label, s.patient) for s in found] == [
        (s.label, s.patient) for s in features.cohort.samples
    ]
    assert {s.feature_source for s in found} == {(12, "tfbach-tiny at 64 µm")}


def test_the_defaults_learn_where_one_patch_in_a_hundred_shows_the_class(
    feature_run, witness_table, tmp_path
):
    assert feature_run.metrics["balanced_accuracy"] >= 0.9
    assert "encoder" not in feature_run.used_settings
    tfbach.predict(feature_run, witness_table.parent / "h5_files/s79.h5", explain=tmp_path / "why")
    why = pd.read_csv(tmp_path / "why/contributions.csv").nlargest(3, "contribution")
    assert sorted(zip(why["x"], why["y"], strict=True)) == [(1000, 300), (1000, 812), (1000, 1324)]


@pytest.mark.parametrize("format", ["savedmodel", "litert"])
def test_a_run_of_feature_files_exports_classify(format, feature_run, witness_table, tmp_path):
    export = tfbach.export(feature_run, tmp_path / "export", format=format)
    file = witness_table.parent / "h5_files/s79.h5"
    expected = probabilities(tfbach.predict(feature_run, file, precision="float32"))
    np.testing.assert_allclose(
        probabilities(tfbach.predict(export.folder, file)), expected, atol=1e-4
    )
    if format == "savedmodel":
        with h5py.File(file) as opened:
            given = {
                "features": tf.constant(opened["features"][()]),
                "grid_shape": tf.constant([[1, 300]]),
            }
        loaded = tf.saved_model.load(str(export.folder))
        answer = loaded.signatures["classify"](**given)
        np.testing.assert_allclose(answer["probabilities"], expected, atol=1e-4)


def test_inputs_that_a_model_cannot_take_are_listed(feature_run, run, table, tmp_path):
    files = {
        "the model takes 192 features": bags.write_features(tmp_path / "a.h5", np.ones((3, 5))),
        "same extractor": bags.write_features(tmp_path / "b.h5", np.ones((3, 192)), "trident", "x"),
        "NaN or infinite": bags.write_features(tmp_path / "c.h5", np.full((3, 192), np.nan)),
        "has no encoder": table.parent / "normal/s00.svs",
    }
    problems = tfbach.predict(feature_run, files.values()).problems
    assert all(text in each.message for text, each in zip(files, problems, strict=True))
    problems = tfbach.predict(run, [table.parent / "normal/s00.svs", tmp_path / "a.h5"]).problems
    assert "`tfbach map` needs none" in problems[0].message
    assert "the model takes pixels" in problems[1].message


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ("table", {"fine_tune": True}, "cannot be trained on whole slides"),
        ("table", {"head": "fourway"}, "needs a full grid"),
        ("table", {"downsamples": "whole"}, "would shrink a whole slide"),
        ("table", {"units": 8}, "The head attention does not use the setting units"),
        ("witness_table", {"encoder": "resnet50"}, "encoded already"),
    ],
)
def test_settings_that_bags_cannot_use_are_refused(data, options, message, request, tmp_path):
    with pytest.raises(tfbach.TfbachError, match=message):
        tfbach.train(request.getfixturevalue(data), tmp_path / "run", **options)


def test_feature_files_are_searched_cross_validated_and_evaluated(
    witness_table, feature_run, tmp_path
):
    space = {"penalty": [0.1, 1.0]}
    searched = tfbach.tune(witness_table, tmp_path / "tuned", space=space, head="linear")
    assert len(searched.trials) == 2
    config = feature_run.folder / "config.toml"
    folds = tfbach.crossval(witness_table, tmp_path / "folds", config=config, folds=2, epochs=1)
    assert tfbach.evaluate(folds, witness_table, tmp_path / "scores").metrics["auc"] > 0.9
