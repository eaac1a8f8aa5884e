"""`format-2.tar.xz` holds two runs, two exports and a feature file as 0.2.0 wrote them.

`run.csv` and `linear.csv` are that release's predictions. The exports are of `run`.
"""

import h5py
import numpy as np
import pandas as pd
import pytest

import tfbach
from tests import tiny

IMAGE = np.asarray(tiny.picture("red", 5, (512, 1024)))


ARCHIVE = "format-2.tar.xz"


@pytest.mark.parametrize("name", ["run", "linear", "savedmodel", "litert"])
def test_it_gives_the_same_probabilities_and_its_flag_counts_as_unvalidated(name, released):
    found = tfbach.predict(released / name, IMAGE, precision="float32").table
    then = pd.read_csv(released / ("linear.csv" if name == "linear" else "run.csv"))
    np.testing.assert_allclose(found.filter(like="p_"), then.filter(like="p_"), atol=1e-5)
    assert found[["review", "reason"]].to_numpy().tolist() == [[True, "unvalidated"]]


def test_the_run_opens_whole_and_can_be_calibrated(released, tmp_path):
    run = tfbach.Run.open(released / "run")
    assert (len(run.predictions), len(run.splits), run.settings.factors) == (36, 72, (1, 2))
    assert "marked for review" in str(run)
    other = tiny.write_cohort(tmp_path / "other", per_class=4, seed=1)
    calibrated = tfbach.calibrate(run, other, tmp_path / "calibrated")
    assert (calibrated.record.calibration.basis, calibrated.settings.coverage) == ("patients", 0.5)


def test_its_config_trains_again_though_it_holds_settings_that_go_unused(
    released, manifest, quick, tmp_path
):
    then = tfbach.Run.open(released / "linear")
    assert "units = 2000" in (then.folder / "config.toml").read_text()
    again = tfbach.train(manifest, tmp_path / "again", config=then.folder / "config.toml")
    assert again.splits.equals(then.splits)
    assert again.predictions["prediction"].equals(then.predictions["prediction"])


def test_the_feature_file_holds_todays_features(released, manifest, quick):
    features = tfbach.features(manifest, **tiny.FEATURES)
    with h5py.File(released / "features.h5") as file:
        for data in file.values():
            np.testing.assert_allclose(data[()], features[data.attrs["id"]], atol=1e-5)
