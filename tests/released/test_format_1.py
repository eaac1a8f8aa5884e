"""`format-1.tar.xz` holds a run and its two exports as 0.1.0 wrote them, and its prediction."""

import numpy as np
import pandas as pd
import pytest

import tfbach
from tests import tiny

ARCHIVE = "format-1.tar.xz"


def assert_predicts_as_then(model, released):
    found = tfbach.predict(model, np.asarray(tiny.picture("red", 5)), precision="float32")
    then = pd.read_csv(released / "red.csv").filter(like="p_")
    np.testing.assert_allclose(found.table.filter(like="p_"), then, atol=1e-5)
    assert found.table["review"].all()
    assert set(found.table["reason"]) == {"unvalidated"}
    assert "tfbach calibrate" in found.notes[0]


@pytest.mark.parametrize("name", ["run", "savedmodel", "litert"])
def test_it_predicts_as_it_did_and_marks_all_for_review(name, released):
    assert_predicts_as_then(released / name, released)


def test_the_run_opens_whole_and_serves_every_command(released, tmp_path):
    run = tfbach.Run.open(released / "run")
    assert (len(run.predictions), len(run.history), run.settings.units) == (36, 12, 4)
    assert str(run).startswith("Accuracy")
    assert_predicts_as_then(tfbach.export(run, tmp_path / "export").folder, released)
    other = tiny.write_cohort(tmp_path / "other", per_class=2, seed=1)
    assert tfbach.evaluate(run, other, tmp_path / "scores").metrics["n"] == 6
    tfbach.predict(run, other.parent / "red/00.png", explain=tmp_path / "why")
    assert len(pd.read_csv(tmp_path / "why" / "contributions.csv")) == 6
    calibrated = tfbach.calibrate(run, other, tmp_path / "calibrated", coverage=0.5)
    assert not tfbach.predict(calibrated, other.parent / "red/00.png").table["review"].all()
