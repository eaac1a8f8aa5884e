import pytest

from tfbach.config import Settings, resolve
from tfbach.errors import TfbachError


def test_options_win_over_the_file_and_the_file_over_the_preset(tmp_path):
    path = tmp_path / "config.toml"
    path.write_text("folds = 5\nepochs = 7\npatience = 3\n", encoding="utf-8-sig")
    settings = resolve(config=path, preset="paper", patience=0, epochs=None)
    assert (settings.split, settings.folds, settings.epochs) == ("random", 5, 7)
    assert settings.patience == 0


def test_written_settings_read_back_the_same(tmp_path):
    settings = Settings(label_map={"in situ": "DCIS", "1": ""}, patient_pattern=r"(\d+)_", mpp=0.42)
    path = tmp_path / "config.toml"
    path.write_text(settings.to_toml(), encoding="utf-8")
    assert resolve(config=path) == settings


def test_the_kind_of_sample_fills_only_what_was_left_open():
    photos = Settings().for_samples(regions=False)
    regions = Settings(dropout=0).for_samples(regions=True)
    assert (photos.optimizer, photos.dropout) == ("adam", 0.6)
    assert (regions.optimizer, regions.dropout) == ("rmsprop", 0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"epoch": 3}, "Did you mean epochs"),
        ({"scan": 4, "dropout": 1}, "scan cannot be 4.*dropout cannot be 1"),
        ({"learning_rate": float("inf")}, "learning_rate cannot be inf"),
        ({"patient_pattern": "("}, "not a regular expression"),
        ({"preset": "best"}, "Choose from: paper"),
        ({"config": "no-such-file.toml"}, "no-such-file.toml: cannot be read"),
    ],
)
def test_a_wrong_call_names_its_cause(options, message):
    with pytest.raises(TfbachError, match=message) as caught:
        resolve(**options)
    assert caught.value.status == 2


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"epochs: 3", "not valid TOML"),
        ("epochs = 3".encode("utf-16"), "UTF-8"),
        (b"format = 99", "Upgrade tfbach"),
        (b"unit = 8", "Did you mean units"),
    ],
)
def test_a_wrong_file_is_named(tmp_path, content, message):
    path = tmp_path / "config.toml"
    path.write_bytes(content)
    with pytest.raises(TfbachError, match=rf"config\.toml: .*{message}"):
        resolve(config=path)
