import shutil
import subprocess
import sys

import numpy as np
import pytest
import tifffile

import tfbach
from tests import tiny


def test_files_and_arrays_of_any_depth_give_one_answer(predictor, tmp_path):
    image = np.asarray(tiny.picture("green", 5))
    tifffile.imwrite(tmp_path / "deep.tif", image.astype(np.uint16) * 257)
    from_file = predictor.predict(tmp_path / "deep.tif")
    assert "taken to be at the model's scale of 0.5" in from_file.notes[-1]
    assert from_file.table["prediction"].tolist() == ["green"]
    from_arrays = predictor.predict([image, image / 255]).table.filter(like="p_")
    np.testing.assert_allclose(
        from_arrays, [from_file.table.filter(like="p_").iloc[0]] * 2, atol=1e-6
    )


def test_a_finer_image_is_brought_to_the_models_scale(predictor):
    coarse, fine = (np.asarray(tiny.picture("red", 5, (300 * n, 520 * n))) for n in (1, 2))
    expected = predictor.probabilities([coarse])
    resampled = np.abs(predictor.probabilities([fine], mpp=0.25) - expected).max()
    assert resampled < np.abs(predictor.probabilities([fine]) - expected).max() / 10


def test_the_regions_of_a_real_slide_are_predicted(predictor, shared):
    table = predictor.predict(shared / "data" / "bach" / "WSI" / "A03.svs").table
    assert len(table) == 6
    assert table["id"].iloc[0].endswith("A03.svs#1")
    np.testing.assert_allclose(table.filter(like="p_").sum(axis=1), 1, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("model.keras", lambda data: data[:-1], "damaged or from another run"),
        ("run.json", lambda data: data[:20], "missing or damaged"),
        ("run.json", lambda data: data.replace(b'"format": 3', b'"format": 4'), "Upgrade tfbach"),
        ("review.npz", lambda data: data[:-1], "damaged or from another run"),
    ],
)
def test_a_damaged_or_newer_run_is_refused(run, tmp_path, name, damage, message):
    copy = shutil.copytree(run.folder, tmp_path / "run")
    (copy / name).write_bytes(damage((copy / name).read_bytes()))
    with pytest.raises(tfbach.TfbachError, match=message):
        tfbach.load(copy)


def test_keras_loads_a_run_after_import_tfbach(run):
    code = (
        "import sys, tfbach; assert 'keras' not in sys.modules; import tensorflow, keras;"
        "print(keras.saving.load_model(sys.argv[1]).output.shape)"
    )
    printed = subprocess.check_output([sys.executable, "-c", code, run.folder / "model.keras"])
    assert printed.strip() == b"(None, 3)"


def test_results_draw_themselves_with_users_text_as_text(predictor, run, tmp_path):
    (tmp_path / "<b>x").mkdir()
    tiny.picture("red", 0).save(tmp_path / "<b>x" / "<i>.png")
    cohort = tfbach.inspect(tmp_path)
    for shown in (cohort, cohort.samples[0], predictor.predict(tmp_path)):
        assert "&lt;b&gt;x" in shown._repr_html_()
        assert "<b>x" not in shown._repr_html_()
    assert run._repr_html_().startswith("<iframe sandbox")


def test_prediction_needs_no_writable_cache(run, tmp_path, monkeypatch):
    tiny.picture("red", 77).save(tmp_path / "a.png")
    monkeypatch.setenv("TFBACH_CACHE", str(tmp_path / "a.png" / "cache"))
    table = tfbach.predict(run, tmp_path / "a.png", explain=tmp_path / "why").table
    assert table["prediction"].tolist() == ["red"]


def test_answers_for_training_patients_come_with_a_warning(run, predictor, manifest):
    tested = [manifest.parent / name for name in run.predictions["id"]]
    assert not any("has seen" in note for note in predictor.predict(tested).notes)
    expected = f"{36 - len(tested)} of these 36 samples"
    assert any(expected in note for note in predictor.predict(manifest, by="patient").notes)
