import pytest

from tfbach.errors import TfbachError
from tfbach.files import aside, cache_folder, write_text


def test_text_is_written_as_given_with_nothing_beside_it(tmp_path):
    path = tmp_path / "new" / "note.txt"
    write_text(path, "0.5 µm\r\n")
    assert path.read_bytes() == b"0.5 \xc2\xb5m\r\n"
    assert list(path.parent.iterdir()) == [path]


def test_an_interrupted_write_keeps_the_old_file(tmp_path):
    path = tmp_path / "note.txt"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), aside(path) as partial:
        partial.write_text("new")
        raise KeyboardInterrupt
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_a_folder_appears_whole_and_replaces_no_full_one(tmp_path):
    path = tmp_path / "export"
    with aside(path) as partial:
        write_text(partial / "first", "1")
        assert not path.exists()
    with pytest.raises(TfbachError, match="cannot be written"), aside(path) as partial:
        write_text(partial / "second", "2")
    assert sorted(tmp_path.rglob("*")) == [path, path / "first"]


def test_a_refused_write_names_the_file(tmp_path):
    (tmp_path / "taken").touch()
    with pytest.raises(TfbachError, match=r"note\.txt: cannot be written"):
        write_text(tmp_path / "taken" / "note.txt", "text")


def test_the_cache_can_be_moved(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("TFBACH_CACHE", "~/features")
    assert cache_folder() == tmp_path / "features"
