"""The review flag rests on patients who chose nothing, in every command."""

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from PIL import Image

import tfbach
from tests import tiny
from tfbach.models.graph import heads_of

MEAN = tiny.EPOCHS | {"head": "mean", "epochs": 3}


def write_tiles(folder, patients, seed=0, shift=(0, 0, 0)):
    """Two classes that overlap. A patient's three tiles share a tint, so they fail together."""
    folder.mkdir(exist_ok=True)
    rng, rows = np.random.default_rng(seed), [("path", "label", "patient")]
    for patient in range(patients):
        tint = rng.normal(np.add(128, shift), 14, 3) + [(-12, 0, 12), (12, 0, -12)][patient % 2]
        for _ in range(3):
            pixels = rng.normal(tint + rng.normal(0, 3, 3), 2, (16, 16, 3)).clip(0, 255)
            Image.fromarray(pixels.astype(np.uint8)).save(folder / f"{len(rows)}.png")
            rows.append((f"{len(rows)}.png", "ab"[patient % 2], f"{seed}-{patient}"))
    return tiny.write_manifest(folder / "tiles.csv", rows)


@pytest.fixture(scope="module")
def tiles(quick, tmp_path_factory):
    return write_tiles(tmp_path_factory.mktemp("tiles"), 60)


@pytest.fixture(scope="module")
def linear(tiles, tmp_path_factory):
    return tfbach.train(tiles, tmp_path_factory.mktemp("runs") / "linear", **tiny.LINEAR)


def vouching(run):
    table = pd.read_csv(run.folder / "calibration.csv")
    return set(table.query("vouches")["id"])


def part(run, *names):
    return set(run.splits[run.splits["part"].isin(names)]["id"])


def test_a_head_with_epochs_is_calibrated_on_patients_held_out_for_that(tiles, linear, tmp_path):
    run = tfbach.train(tiles, tmp_path / "run", **MEAN)
    assert vouching(run) == part(run, "calibration")
    assert run.splits.groupby("patient")["part"].nunique().max() == 1
    assert (run.record.calibration.patients, run.record.calibration.samples) == (9, 27)
    assert part(run, "test") == part(linear, "test")
    held = tfbach.split(tfbach.inspect(tiles)).calibration
    assert {sample.id for sample in held} == vouching(run)
    assert tfbach.evaluate(run, tiles, tmp_path / "scores").metrics["n"] == run.metrics["n"]


def test_a_linear_head_is_calibrated_out_of_fold_but_not_on_what_chose_it(tiles, linear, tmp_path):
    assert vouching(linear) == part(linear, "train", "validation")
    searched = tfbach.tune(tiles, tmp_path / "run", space={"penalty": [0.1, 1]}, **tiny.LINEAR)
    assert vouching(searched) == part(searched, "train")


def test_a_folds_flags_do_not_depend_on_its_own_labels(tiles, tmp_path, monkeypatch):
    from tfbach.training import scoring

    used, original = [], scoring.calibration_for

    def calibration_for(answers, *more):
        used.append({sample.id for sample in answers.samples})
        return original(answers, *more)

    monkeypatch.setattr(scoring, "calibration_for", calibration_for)
    run = tfbach.crossval(tiles, tmp_path / "run", **tiny.LINEAR, folds=3)
    tested = run.splits.query("part == 'test'").groupby("fold")["id"].agg(set)
    assert used == [set(run.predictions["id"]) - own for own in tested]
    assert run.metrics["review"]["coverage"] == pytest.approx(0.9, abs=0.05)
    assert {"", "uncertain"} <= set(run.predictions["reason"]) <= {"", "uncertain", "unfamiliar"}


def test_with_no_known_patient_only_a_random_split_is_calibrated_and_it_says_so(tiles, tmp_path):
    data = tiles.with_name("anonymous.csv")
    pd.read_csv(tiles).drop(columns="patient").to_csv(data, index=False)
    run = tfbach.train(data, tmp_path / "run", **tiny.LINEAR)
    assert set(run.predictions["reason"]) == {"unvalidated"}
    assert "patient column" in str(run)
    random = tfbach.train(data, tmp_path / "random", **tiny.LINEAR, split="random")
    assert "" in set(random.predictions["reason"])
    assert "not for new patients" in str(random)
    assert "random split" in tfbach.predict(random, tiles.with_name("1.png")).notes[0]


def test_calibrate_restores_the_coverage_in_another_laboratory_and_exports_it(linear, tmp_path):
    ours, later = (write_tiles(tmp_path / str(n), 80, seed=n, shift=(70, 20, -20)) for n in (1, 2))
    before = tfbach.evaluate(linear, later, tmp_path / "before")
    run = tfbach.calibrate(linear, ours, tmp_path / "run", precision="float32")
    after = tfbach.evaluate(run, later, tmp_path / "after", precision="float32")
    assert before.metrics["review"]["coverage"] < 0.8 < 0.85 < after.metrics["review"]["coverage"]
    assert after.metrics["review"]["unfamiliar"] < 0.1 < before.metrics["review"]["unfamiliar"]
    assert after.metrics["accuracy"] == pytest.approx(before.metrics["accuracy"], abs=0.02)
    assert (run.record.calibration.patients, run.metrics["n"]) == (80, 240)

    export = tfbach.export(run, tmp_path / "export")
    files = [(later.parent / name).read_bytes() for name in after.predictions["id"]]
    served = tf.saved_model.load(str(export.folder)).signatures["serving_default"]
    reasons = served(image_bytes=tf.constant(files))["reason"].numpy()
    assert [reason.decode() for reason in reasons] == after.predictions["reason"].tolist()
    assert export.card.calibrated


def test_calibrate_leaves_out_the_patients_that_the_model_has_seen(linear, tiles, tmp_path):
    run = tfbach.calibrate(linear, tiles, tmp_path / "run", coverage=0.95)
    assert set(run.predictions["id"]) == part(linear, "test")
    assert set(run.predictions["reason"]) == {"unvalidated"}
    assert "needs 19 held-out patients" in str(run)


def test_a_run_and_its_card_state_only_what_was_used(linear):
    from tfbach.runs.card import model_card

    stated = (linear.folder / "config.toml").read_text() + linear.report.read_text()
    stated += str(model_card(linear, "float32").settings)
    assert stated.count("penalty") == 4  # The report has it in its methods too.
    assert [
        name for name in ("dropout", "adam", "epochs", "2000<", "repeats") if name in stated
    ] == []


@pytest.mark.parametrize("how", [{"preset": "quick"}, {"preset": "accurate", "epochs": 1}])
def test_small_tiles_are_one_patch_under_any_preset(how, tiles, linear, tmp_path):
    run = tfbach.train(tiles, tmp_path / "run", **how, **tiny.FEATURES)
    assert run.settings.encoder_size is None
    assert (run.settings.patch_size, run.settings.downsamples, linear.record.grid) == (
        16,
        "1",
        (1, 1),
    )


def test_an_ensemble_stops_growing_and_every_fold_is_still_tested(
    manifest, quick, tmp_path, monkeypatch
):
    monkeypatch.setattr("tfbach.training.scoring._LEAST_HEADS", 2)
    monkeypatch.setattr("tfbach.training.scoring._ENSEMBLE_PARAMETERS", 3.5 * (12 + 1) * 3)
    run = tfbach.crossval(manifest, tmp_path / "run", **tiny.LINEAR, folds=5)
    assert len(heads_of(tfbach.load_model(run.folder / "model.keras"))) == 3
    assert (run.metrics["folds"], run.metrics["n"], len(run.record.seen_contents)) == (5, 36, 36)


def test_a_cohort_too_large_to_hold_gets_the_same_answers_piece_by_piece(
    tiles, linear, tmp_path, monkeypatch
):
    """Thinning changes the calibration, and must not change the model."""
    monkeypatch.setattr("tfbach.models.review.MOST_SAMPLES", 13)
    monkeypatch.setattr("tfbach.inference.classifier._REVIEWED_AT_ONCE", 5)
    monkeypatch.setattr("tfbach.training.linear._MOST_FLOAT64_VALUES", 0)
    run = tfbach.train(tiles, tmp_path / "run", config=linear.folder / "config.toml")
    assert (
        len(tfbach.load(run).reviewer.references)
        <= 13
        < len(tfbach.load(linear).reviewer.references)
    )
    found, expected = (each.metrics["calibration"]["before"]["log_loss"] for each in (run, linear))
    assert found == pytest.approx(expected, rel=1e-3)
    in_pieces = tfbach.predict(run, tiles).table
    monkeypatch.setattr("tfbach.inference.classifier._REVIEWED_AT_ONCE", 10**6)
    assert in_pieces.equals(tfbach.predict(run, tiles).table)
