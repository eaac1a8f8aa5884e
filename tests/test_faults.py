"""A trained model is never lost, and a fault gets a message. `benchmarks.faults` kills far more."""

import json
import os
import resource
import shutil
import signal
import socket
import subprocess
import sys
import time
import zipfile
from contextlib import contextmanager
from pathlib import Path

import keras
import numpy as np
import pytest
import requests

import tfbach
from tests import tiny
from tfbach.files import sha256
from tfbach.training.search import hypermodel

ROOT = Path(__file__).parents[1]


@pytest.mark.skipif(sys.platform != "linux", reason="it forks")
def test_a_killed_command_gives_the_undisturbed_result():
    command = [sys.executable, "-m", "benchmarks.faults", "--times", "1", "train", "map"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert (done.returncode, done.stdout.count("1 of 1 equal")) == (0, 2), done.stdout


@contextmanager
def files_of_at_most(size):
    """Writes then fail part-way, as on a full disk."""
    before, handler = (
        resource.getrlimit(resource.RLIMIT_FSIZE),
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN),
    )
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
        signal.signal(signal.SIGXFSZ, handler)


@pytest.mark.parametrize("size", [100, 3000, 30_000])
def test_a_write_that_fails_is_explained_and_the_command_goes_on(
    size, run, manifest, tmp_path, monkeypatch
):
    monkeypatch.setenv("TFBACH_CACHE", str(tmp_path / "cache"))
    options = {"config": run.folder / "config.toml"}
    with pytest.raises(tfbach.TfbachError, match="cannot be written"), files_of_at_most(size):
        tfbach.train(manifest, tmp_path / "run", **options)
    again = tfbach.train(manifest, tmp_path / "run", **options)
    tiny.assert_same_answers(again, run)


def test_an_export_that_cannot_be_written_leaves_nothing(run, tmp_path):
    with pytest.raises(tfbach.TfbachError, match="cannot be written"), files_of_at_most(30_000):
        tfbach.export(run, tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_search_outlives_its_mlflow_server(manifest, quick, tmp_path, monkeypatch, caplog):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    store = tmp_path / "mlflow.db"
    command = [sys.executable, "-m", "mlflow", "server", "--workers", "1", "--port", str(port)]
    command += ["--backend-store-uri", f"sqlite:///{store}"]
    own = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    monkeypatch.setenv("MLFLOW_TRACKING_URI", url := f"http://127.0.0.1:{port}")
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    trainings, learn = [], hypermodel.fit_head
    with subprocess.Popen(command, cwd=tmp_path, env=own, start_new_session=True) as server:

        def learn_and_kill(*args, **kwargs):
            trainings.append(caplog.text)
            if len(trainings) == 2:
                os.killpg(server.pid, signal.SIGKILL)
            return learn(*args, **kwargs)

        monkeypatch.setattr(hypermodel, "fit_head", learn_and_kill)
        try:
            while server.poll() is None and not answers(url):
                time.sleep(0.2)
            space = {"penalty": [0.01, 0.1, 1]}
            run = tfbach.tune(manifest, tmp_path / "run", space=space, **tiny.LINEAR)
        finally:
            if server.poll() is None:
                os.killpg(server.pid, signal.SIGKILL)
    assert ["MLflow could not be written to" in text for text in trainings] == [False, False, True]
    assert len(run.trials) == 3
    assert len(tfbach.predict(run, manifest)) == 36


def answers(url):
    try:
        return requests.get(f"{url}/health", timeout=5).ok
    except requests.ConnectionError:
        return False


@pytest.mark.parametrize("kind", ["lambda", "function", "pickle", "foreign"])
def test_loading_a_run_runs_no_code_from_it_even_if_its_hashes_match(kind, run, tmp_path):
    copy, witness = shutil.copytree(run.folder, tmp_path / "run"), str(tmp_path / "ran")
    model, record = copy / "model.keras", json.loads((copy / "run.json").read_text())

    class Pickled:
        def __reduce__(self):
            return os.mkdir, (witness,)

    if kind == "pickle":
        np.savez(copy / "review.npz", least=np.array(Pickled(), object))
    elif kind == "function":
        with zipfile.ZipFile(model, "w") as archive:
            call = {"module": "os", "class_name": "mkdir", "config": {"path": witness}}
            archive.writestr("config.json", json.dumps(call))
    else:
        layers = [keras.layers.Dense(2)]
        if kind == "lambda":
            layers = [
                keras.layers.Lambda(
                    lambda x, at=witness: [__import__("os").makedirs(at), x][1], (1,)
                )
            ]
        keras.Sequential([keras.Input((1,)), *layers]).save(model)
    hashes = {"model_sha256": sha256(model), "parts": {"review.npz": sha256(copy / "review.npz")}}
    (copy / "run.json").write_text(json.dumps(record | hashes))
    with pytest.raises(tfbach.TfbachError, match="cannot be loaded"):
        tfbach.load(copy)
    assert not Path(witness).exists()


def test_nothing_contacts_the_network_once_the_weights_are_here(manifest, real_weights, tmp_path):
    """In a clean process, as the libraries turn their telemetry off under pytest and CI."""
    code = """
import sys
def watch(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.sendto", "urllib.Request"):
        print("contacted", event, arguments)
        raise OSError("no network")
sys.addaudithook(watch)
import tfbach
run = tfbach.train(sys.argv[1], "run", encoder=sys.argv[2], head="linear", engine="openvino-int8")
tfbach.predict(run, sys.argv[3])
tfbach.doctor()
import openvino_telemetry
print(openvino_telemetry.Telemetry().consent)
"""
    encoder = "timm/resnet18.a1_in1k"
    try:
        tfbach.download("weights", encoder=encoder)
    except tfbach.TfbachError:
        encoder = "googlenet"
    kept = ("PATH", "PYTHONPATH", "HOME", "HF_HOME", "TFBACH_WEIGHTS", "TFBACH_CACHE")
    clean = {name: os.environ[name] for name in kept if name in os.environ}
    data = tiny.write_cohort(tmp_path / "data", per_class=6)
    command = [sys.executable, "-c", code, data, encoder, manifest.parent / "red/00.png"]
    assert subprocess.check_output(command, env=clean, cwd=tmp_path, text=True).strip() == "False"
