import pytest

from tfbach.errors import TfbachError
from tfbach.runs.folder import claim


def interrupted(out, job, keep=True):
    with pytest.raises(KeyboardInterrupt), claim(out, job) as work:
        if keep:
            (work / "fold").write_text("an hour's work")
        raise KeyboardInterrupt


def test_the_same_job_finds_its_work_and_another_is_refused(tmp_path):
    out = tmp_path / "run"
    interrupted(out, {"seed": 1, "units": 2})
    with (
        pytest.raises(TfbachError, match=r"differs in seed\."),
        claim(out, {"seed": 2, "units": 2}),
    ):
        pass
    with claim(out, {"seed": 1, "units": 2}) as work:
        (out / "metrics.json").write_text((work / "fold").read_text())
    assert [path.name for path in out.iterdir()] == ["metrics.json"]
    with pytest.raises(TfbachError, match="holds a finished run"), claim(out, {}):
        pass


def test_a_job_that_saved_nothing_leaves_nothing(tmp_path):
    interrupted(tmp_path / "run", {}, keep=False)
    assert not list(tmp_path.iterdir())


def test_foreign_files_and_a_second_writer_are_refused(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    for out in (tmp_path, tmp_path / "notes.txt"):
        with pytest.raises(TfbachError, match="exists already"), claim(out, {}):
            pass
    out = tmp_path / "run"
    with claim(out, {}), pytest.raises(TfbachError, match="another tfbach"), claim(out, {}):
        pass
