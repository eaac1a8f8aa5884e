import io
import json
import os
import re
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import pytest
import typer.main

from tests import tiny
from tfbach.cli.app import app
from tfbach.config import Settings

ROOT = Path(__file__).parents[2]


def cli(*arguments, module="tfbach", flags=(), **environment):
    command = [sys.executable, *flags, "-m", module, *map(str, arguments)]
    environment = os.environ | {"COLUMNS": "200", "PYTHONPATH": str(ROOT)} | environment
    return subprocess.run(command, capture_output=True, text=True, env=environment, check=False)


def test_help_lists_each_setting():
    text = cli("crossval", "--help").stdout
    missing = [name for name in Settings.model_fields if f"--{name.replace('_', '-')}" not in text]
    assert missing == ["label_map"]


@pytest.mark.parametrize("name", typer.main.get_command(app).commands)
def test_help_gives_an_example_that_parses_before_any_option(name):
    command = typer.main.get_command(app).commands[name]
    text = command.get_help(typer.Context(command, info_name=name))
    examples = re.findall(rf"^  tfbach {name} (.*)", text, re.M)
    assert examples
    for example in examples:
        command.make_context(name, shlex.split(example))
    assert text.index("Example:") < text.index("\n  --")
    assert not re.search(r"<bool>|None|\w\|\n", text)


def test_inspect_prints_json_without_tensorflow(manifest):
    done = cli("inspect", manifest, "--json", flags=["-X", "importtime"], TFBACH_DEBUG="1")
    found = json.loads(done.stdout)
    assert (done.returncode, found["problems"], len(found["samples"])) == (0, [], 36)
    first = {"id": "blue/00.png", "label": "blue", "patient": "0-blue-0", "rows": 2, "cols": 3}
    assert first.items() <= found["samples"][0].items()
    assert "tfbach.cohort" in done.stderr
    assert "tensorflow" not in done.stderr


def test_predict_goes_on_past_failures_and_keeps_its_streams_clean(run, tmp_path):
    tiny.picture("red", 3).save(tmp_path / "good.png")
    (tmp_path / "empty.tif").touch()
    names = ("empty.tif", "good.png", "absent.jpg")
    done = cli("predict", run.folder, *(tmp_path / name for name in names), "--mpp", "0.5")
    assert done.returncode == 1
    assert pd.read_csv(io.StringIO(done.stdout))["prediction"].tolist() == ["red"]
    lines = [line for line in done.stderr.splitlines() if line.strip() and "%|" not in line]
    assert "every answer is marked as unvalidated" in lines[0].lower()
    assert [line.split()[0] for line in lines[1:]] == ["Failed:", "Failed:"]


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["{data}/absent"], 2, "no such file or folder"),
        (["{data}/red"], 1, "at least two classes"),
        (["{data}", "--scan", "4"], 2, "Setting scan cannot be 4"),
        (["{data}", "--config", "{config}"], 2, "Did you mean epochs?"),
    ],
)
def test_bad_input_gets_one_clear_error(manifest, tmp_path, arguments, status, message):
    (tmp_path / "c.toml").write_text("epoch = 3")
    places = {"data": manifest.parent, "config": tmp_path / "c.toml"}
    done = cli("train", *(each.format(**places) for each in arguments), "--out", tmp_path / "run")
    assert (done.returncode, done.stdout) == (status, "")
    assert message in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.slow
def test_a_killed_search_goes_on_to_the_undisturbed_result(manifest, tmp_path):
    (tmp_path / "space.toml").write_text("learning_rate = [0.001, 0.05]\nl2 = [0, 0.01, 0.1]")
    arguments = ["tune", manifest, "--space", tmp_path / "space.toml", "--out", tmp_path / "run"]
    arguments += ["--encoder", "tiny", "--head", "mean", "--epochs", "3"]
    trials = tmp_path / "run" / "trials.csv"
    with subprocess.Popen([sys.executable, "-m", "tests.tiny", *arguments], cwd=ROOT) as process:
        while not trials.exists() and process.poll() is None:
            time.sleep(0.02)
        process.send_signal(signal.SIGKILL)
    before = pd.read_csv(trials)
    assert 0 < len(before) < 6
    done = cli(*arguments, module="tests.tiny")
    assert done.returncode == 0, done.stderr
    after = pd.read_csv(trials)
    pd.testing.assert_frame_equal(after[: len(before)], before)
    assert len(after) == len(after.drop_duplicates(["learning_rate", "l2"])) == 6


def test_tracking_defaults_to_sqlite_with_telemetry_off(tmp_path):
    """MLflow turns its telemetry off under pytest and CI, so this needs a clean process."""
    code = (
        "import pathlib; from tfbach.runs.tracking import Tracker;"
        "Tracker(pathlib.Path('run')).run_id;"
        "from mlflow.telemetry import get_telemetry_client; print(get_telemetry_client())"
    )
    clean = {name: os.environ[name] for name in ("PATH", "HOME") if name in os.environ}
    printed = subprocess.check_output([sys.executable, "-c", code], env=clean, cwd=tmp_path)
    assert printed.strip() == b"None"
    assert (tmp_path / "mlflow.db").exists()
