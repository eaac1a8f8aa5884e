"""A real Dask scheduler, and keras-tuner's chief and workers, all on loopback."""

import os
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
from distributed import Client

import tfbach
from tests import bags, tiny
from tfbach.extraction import cluster, patches
from tfbach.training import folds

ROOT = Path(__file__).parents[2]
ENCODER = ROOT / "tests" / "models" / "encoders" / "checkpoints" / "timm-vit"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def started(stack, *arguments, **options):
    process = stack.enter_context(
        subprocess.Popen([sys.executable, "-m", *map(str, arguments)], **options)
    )
    stack.callback(process.kill)
    return process


def test_a_worker_is_killed_and_the_results_equal_the_local_ones(
    manifest, quick, tmp_path, monkeypatch
):
    options = quick | {"encoder": ENCODER, "folds": 3, "epochs": 2}
    local = tfbach.crossval(manifest, tmp_path / "local", **options)
    table = bags.write_slides(tmp_path)
    tissue = {"encoder": ENCODER, "patch_size": bags.PATCH, "precision": "float32"}
    own_slides = dict(tfbach.features(table, **tissue))
    monkeypatch.setenv("TFBACH_CACHE", str(tmp_path / "shared"))
    monkeypatch.setattr(patches, "tile", lambda *_: pytest.fail("The client encoded."))
    monkeypatch.setattr(folds, "_train_fold", lambda *_: pytest.fail("The client trained."))
    address, own = f"tcp://127.0.0.1:{free_port()}", ("--dashboard-address", "127.0.0.1:0")
    with ExitStack() as stack, ThreadPoolExecutor(1) as pool:
        started(stack, "dask", "scheduler", "--host", address, "--no-dashboard", *own)
        worker = ("dask", "worker", address, "--host", "127.0.0.1", "--no-nanny", "--nthreads", 1)
        workers = [started(stack, *worker, "--no-dashboard", *own) for _ in range(2)]
        client = stack.enter_context(Client(address, timeout=60, set_as_default=False))
        client.wait_for_workers(2, timeout=60)

        def kill_a_busy_one():
            pids, deadline = client.run(os.getpid), time.monotonic() + 120
            while not any((tmp_path / "shared").glob("features/*/*.f32")):
                assert time.monotonic() < deadline
                time.sleep(0.005)
            busy = next(name for name, tasks in client.processing().items() if tasks)
            psutil.Process(pids[busy]).kill()

        killing = pool.submit(kill_a_busy_one)
        spread = tfbach.crossval(manifest, tmp_path / "spread", scheduler=address, **options)
        killing.result()
        assert sorted(each.poll() is None for each in workers) == [False, True]
        slides = tfbach.features(table, scheduler=address, **tissue)
        for name, features in own_slides.items():
            np.testing.assert_allclose(slides[name], features, atol=1e-5)
    tiny.assert_same_answers(spread, local)
    assert spread.settings == local.settings


def test_a_scheduler_that_is_not_there_is_named(manifest, tmp_path, monkeypatch):
    monkeypatch.setenv("TFBACH_CACHE", str(tmp_path))
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.2)
    with pytest.raises(tfbach.TfbachError, match="no Dask scheduler answers"):
        tfbach.features(manifest, encoder=ENCODER, scheduler=f"tcp://127.0.0.1:{free_port()}")


@pytest.mark.slow
def test_a_chief_and_two_workers_share_a_cache_and_find_the_same_winner(manifest, quick, tmp_path):
    (space := tmp_path / "space.toml").write_text("learning_rate = [0.001, 0.05]\nl2 = [0, 0.1, 1]")
    options = {"encoder": "tiny", "head": "mean", "epochs": 3}
    arguments = ["tests.tiny", "tune", manifest, "--space", space, "--out", tmp_path / "run"]
    arguments += [f"--{name}={value}" for name, value in options.items()]
    shared = {"KERASTUNER_ORACLE_PORT": str(free_port()), "TFBACH_CACHE": str(tmp_path / "cache")}
    with ExitStack() as stack:
        chief, *workers = (
            started(
                stack, *arguments, cwd=ROOT, env=os.environ | shared | {"KERASTUNER_TUNER_ID": n}
            )
            for n in ("chief", "first", "second")
        )
        listening = set()
        while chief.poll() is None and all(each.poll() in (None, 0) for each in workers):
            sockets = psutil.Process(chief.pid).net_connections()
            listening |= {each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN}
            time.sleep(0.1)
        assert [each.wait(60) for each in (*workers, chief)] == [0, 0, 0]
    assert listening in ({"127.0.0.1"}, {"::ffff:127.0.0.1"})

    run = tfbach.Run.open(tmp_path / "run")
    alone = tfbach.tune(manifest, tmp_path / "alone", space=space, **options)
    found, expected = (
        each.trials.set_index(["learning_rate", "l2"])["val_loss"].sort_index()
        for each in (run, alone)
    )
    pd.testing.assert_series_equal(found, expected, check_exact=True)
    pd.testing.assert_frame_equal(run.predictions, alone.predictions, check_exact=True)
    assert len([path for path in (tmp_path / "cache/features").rglob("*") if path.is_file()]) == 36
