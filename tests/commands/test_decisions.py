"""An operating point, patients, shortcuts and comparisons, through the public calls."""

import json

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from PIL import Image
from sklearn.metrics import balanced_accuracy_score, recall_score

import tfbach
from tests import tiny
from tfbach.inference import robustness

ORDER = ["green", "red", "blue"]


@pytest.fixture(scope="module")
def decided(manifest, quick, tmp_path_factory):
    aims = {"positive": "Red,blue", "sensitivity": 0.8, "class_order": ORDER, "robustness": True}
    out = tmp_path_factory.mktemp("runs") / "decided"
    return tfbach.train(manifest, out, **tiny.LINEAR, **aims, penalty=30, track=False)


def test_the_threshold_comes_from_held_out_answers_and_is_applied_everywhere(
    decided, manifest, tmp_path
):
    point, held = (
        decided.metrics["operating_point"],
        pd.read_csv(decided.folder / "calibration.csv"),
    )
    scores = np.sort((held.p_red + held.p_blue)[held.label != "green"])
    assert point["threshold"] == pytest.approx(scores[(len(scores) + 1) // 5 - 1], abs=1e-6)
    tested = decided.predictions
    assert set(held.id).isdisjoint(tested.id)
    assert point["sensitivity"] == recall_score(tested.label != "green", tested.positive)

    table = tfbach.predict(decided, manifest, precision="float32").table
    assert list(table)[-5:] == ["review", "reason", "patient", "label", "positive"]
    assert table.positive.equals(table.p_red + table.p_blue >= np.float32(point["threshold"]))
    assert 0 < table.positive.sum() < len(table)
    export = tf.saved_model.load(str(tfbach.export(decided, tmp_path / "export").folder))
    files = tf.stack([tf.io.read_file(str(manifest.parent / name)) for name in tested.id])
    served = export.signatures["serving_default"](image_bytes=files)["positive"]
    assert served.numpy().tolist() == tested.positive.tolist()


def test_calibrate_sets_another_operating_point_with_no_training(decided, tmp_path):
    other = tiny.write_cohort(tmp_path / "other", per_class=8, seed=1)
    run = tfbach.calibrate(decided, other, tmp_path / "run", specificity=0.75, track=False)
    point = run.record.operating_point
    assert (point.aim, point.classes, point.samples) == ("specificity", ["red", "blue"], 8)
    assert run.metrics["by_colour"]["n"] == 24


def test_each_patient_gets_one_answer_and_an_unread_sample_leaves_it_open(
    decided, manifest, tmp_path
):
    files = [("green/00.png", "A"), ("red/00.png", "a"), ("green/01.png", "B"), ("lost.png", "B")]
    rows = [("path", "patient"), *((manifest.parent / name, patient) for name, patient in files)]
    table = tfbach.predict(
        decided, tiny.write_manifest(tmp_path / "new.csv", rows), by="patient"
    ).table
    assert table[["id", "prediction", "samples"]].values.tolist() == [
        ["A", "red", 2],
        ["B", "green", 1],
    ]
    assert table["reason"][1] == "incomplete"
    with pytest.raises(tfbach.TfbachError, match="needs patients"):
        tfbach.predict(decided, manifest.parent / "red/00.png", by="patient")


def test_the_report_shows_that_colour_alone_tells_these_classes(decided):
    metrics, page = decided.metrics, decided.report.read_text()
    assert metrics["by_colour"]["balanced_accuracy"] == 1
    assert "Colour alone scores about as well" in page
    assert (metrics["site_prediction"]["sites"], metrics["class_order"]) == (3, ORDER)
    assert metrics["site_prediction"]["balanced_accuracy"] < 0.6
    assert metrics["robustness"].keys() == {"stain", "turn", "mirror"}
    assert "classified as green, red or blue" in metrics["methods"]
    assert "for a sensitivity of 0.8" in metrics["methods"]


def test_the_changes_that_are_measured_are_those_of_a_turned_or_mirrored_file(
    run, predictor, tmp_path, monkeypatch
):
    photo, scores = tiny.picture("red", 3, (512, 768)), []
    photo.save(tmp_path / "a.png")

    def scorer(*given, original=robustness.head_scorer):
        score = original(*given)
        return lambda *inputs: scores.append(score(*inputs)) or scores[-1]

    monkeypatch.setattr(robustness, "head_scorer", scorer)
    samples = tfbach.inspect(tmp_path / "a.png").samples
    robustness.changed_answers(
        samples, predictor.views, tfbach.head_of(predictor.model), predictor.settings
    )
    turns = (Image.Transpose.ROTATE_90, Image.Transpose.FLIP_LEFT_RIGHT)
    expected = predictor.probabilities([np.asarray(photo.transpose(turn)) for turn in turns])
    np.testing.assert_allclose(np.squeeze(scores[2:]), expected, atol=1e-5)
    assert not np.allclose(scores[0], scores[1], atol=1e-5)


def test_runs_are_compared_on_the_same_samples_only(run, decided, manifest, tmp_path):
    compared = tfbach.compare([run, decided, run], tmp_path / "compared")
    scores = [
        balanced_accuracy_score(r.predictions.label, r.predictions.prediction)
        for r in (run, decided)
    ]
    first, same, _ = compared.pairs
    assert first["runs"] == [str(run.folder), str(decided.folder)]
    assert first["difference"] == pytest.approx(scores[0] - scores[1])
    assert (same["difference"], same["interval"], same["disagreements"]) == (0, [0, 0], 0)
    differing = json.loads((compared.folder / "comparison.json").read_text())["settings"]
    assert (differing["head"], "encoder" in differing) == (["bilstm", "linear", "bilstm"], False)
    other = tfbach.evaluate(
        decided, tiny.write_cohort(tmp_path / "other", 2, seed=1), tmp_path / "scores"
    )
    with pytest.raises(tfbach.TfbachError, match="were tested on different samples"):
        tfbach.compare([run, other], tmp_path / "refused")
    assert not (tmp_path / "refused").exists()


def test_features_writes_an_embedding_for_each_sample_and_coordinates(manifest, quick, tmp_path):
    import h5py

    found = tfbach.features(
        manifest, tmp_path / "f.h5", embeddings=tmp_path / "e.csv", **tiny.FEATURES
    )
    row = pd.read_csv(tmp_path / "e.csv").iloc[0]
    np.testing.assert_allclose(row["f0":].astype(float), found[row["id"]].mean((0, 1)), atol=1e-6)
    with h5py.File(tmp_path / "f.h5") as file:
        assert file["000000"].attrs["coords"][1, 2].tolist() == [512, 256]
