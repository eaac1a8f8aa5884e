import inspect
import typing

import pytest

import tfbach
from tfbach.commands import settings as resolution
from tfbach.config import Settings, config_text
from tfbach.errors import TfbachError
from tfbach.setting_groups import CALLS, DECLARED


def resolve(call="crossval", **options):
    return resolution.resolve(call, options)


def test_options_win_over_the_file_and_the_file_over_the_preset(tmp_path):
    path = tmp_path / "config.toml"
    path.write_text("folds = 5\nepochs = 7\npatience = 3\n", encoding="utf-8-sig")
    settings = resolve(config=path, preset="paper", patience=0, epochs=None)
    assert (settings.split, settings.folds, settings.epochs) == ("random", 5, 7)
    assert settings.patience == 0


def test_written_settings_read_back_the_same(tmp_path):
    settings = Settings(label_map={"in situ": "DCIS", "1": ""}, patient_pattern=r"(\d+)_", mpp=0.42)
    path = tmp_path / "config.toml"
    path.write_text(config_text(settings.stated()), encoding="utf-8")
    assert resolve(config=path) == settings


def test_the_kind_of_sample_fills_only_what_was_left_open(manifest, slides):
    def completed(data, **options):
        sources = resolution.checked_sources("train", options)
        settings = resolution.completed(sources, tfbach.inspect(data))
        return settings.optimizer, settings.dropout

    assert (completed(manifest), completed(slides)) == (("adam", 0.6), ("rmsprop", 0.5))
    assert completed(slides, dropout=0) == ("rmsprop", 0)


@pytest.mark.parametrize(
    ("call", "options", "message"),
    [
        (lambda **o: tfbach.train("x", "y", **o), {"group": "site"}, "`train` .* group.* crossval"),
        (lambda **o: tfbach.predict("x", "y", **o), {"orientations": 8}, "`predict` does not use"),
        (lambda **o: tfbach.dataset(None, **o), {"stain_copies": 2}, "`dataset` does not use"),
        (lambda **o: tfbach.baseline("x", "y", **o), {"units": 8}, "`baseline` does not use"),
        (
            lambda **o: tfbach.train("x", "y", **o),
            {"head": "linear", "epochs": 3},
            "linear .* epochs",
        ),
        (lambda **o: tfbach.train("x", "y", **o), {"penalty": 1}, "bilstm .* penalty.*: linear"),
        (
            lambda **o: tfbach.train("x", "y", **o),
            {"head": "attention", "scan": 1},
            "not use.* scan",
        ),
        (lambda **o: tfbach.train("x", "y", **o), {"head": "gru"}, "Choose from: bilstm"),
        (lambda **o: tfbach.train("x", "y", **o), {"engine": "onnx"}, "Choose from: keras"),
        (
            lambda **o: tfbach.tune("x", "y", **o),
            {"head": "linear", "space": {"units": [4]}},
            "units",
        ),
    ],
)
def test_a_setting_that_would_be_ignored_is_refused(call, options, message):
    with pytest.raises(TfbachError, match=message) as caught:
        call(**options)
    assert caught.value.status == 2


def test_a_preset_a_file_and_a_control_may_hold_unused_settings(tmp_path, caplog):
    (tmp_path / "config.toml").write_text('group = "site"\nunits = 3\n')
    settings = resolve("train", config=tmp_path / "config.toml", preset="quick", head="attention")
    assert settings.stated().keys() == {"encoder", "downsamples", "head", "refit"}
    assert not resolve(head="mean", units=256).states("units")
    assert "The head mean does not use units" in caplog.text


def test_an_encoders_path_may_hold_a_comma(tmp_path):
    (path := tmp_path / "a, b,c.keras").touch()
    for given in (f"googlenet,{path}", ["googlenet", path]):
        settings = Settings(encoder=given)
        assert settings.encoders == ["googlenet", str(path)]
    path.unlink()
    assert settings.replace(units=3).encoders == ["googlenet", str(path)]


@pytest.mark.parametrize("name", [name for name in CALLS if "." not in name])
def test_a_call_shows_an_editor_and_a_notebook_the_settings_that_it_takes(name):
    call = getattr(tfbach, name)
    annotation = call.__annotations__["settings"]
    stated = eval(annotation, call.__globals__) if isinstance(annotation, str) else annotation
    assert typing.get_args(stated) == (CALLS[name],)
    assert set(CALLS[name].__annotations__) <= set(inspect.signature(call).parameters)
    assert set(CALLS[name].__annotations__) <= {*DECLARED, "config", "preset"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"epoch": 3}, "Did you mean epochs"),
        ({"scan": 4, "dropout": 1}, "dropout cannot be 1.*scan cannot be 4"),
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


@pytest.mark.parametrize("value", [0.5, "0.5", "0.5, .5,0.50", "[0.5 0.5 0.5]", (0.5, 0.5, 0.5)])
def test_an_encoders_mean_is_one_number_or_three(value):
    assert resolve(encoder_mean=value).encoder_mean == "0.5,0.5,0.5"


@pytest.mark.parametrize("value", ["0", "127.5", "0.5,0.5", "0,5", "nan", "", "imagenet"])
def test_a_deviation_that_is_not_a_share_of_the_range_is_refused(value):
    with pytest.raises(TfbachError, match="one or three numbers between 0 and 1"):
        resolve(encoder_std=value)
