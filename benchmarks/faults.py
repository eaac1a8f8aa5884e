"""Disturbs each long command at random, gives it again, and compares with an undisturbed run.

    python -m benchmarks.faults [--times 20] [--fault KIND] [COMMAND...]

Each command is the real command line, on the tests' small cohort and encoder with an empty cache.
It is forked from a process that has imported TensorFlow, so that the moments fall in tfbach's own
work. Linux only. The faults are a kill, Ctrl-C, writes that fail past a random size as on a full
disk, a folder that cannot be written to, and a kill followed by damage to files in the cache.
"""

import argparse
import hashlib
import importlib
import json
import os
import random
import resource
import shutil
import signal
import sys
import tempfile
import time
import traceback
import zipfile
from contextlib import chdir
from pathlib import Path

import h5py
import pandas as pd
import tensorflow as tf

from tests import bags, tiny
from tfbach.cli import app
from tfbach.cohort.synthetic import generate_slides

_QUICK = "--encoder tiny --epochs 3 --learning-rate 0.02"
COMMANDS = {
    "features": "features {data} --encoder tiny --out out/f.h5",
    "train": f"train {{data}} {_QUICK} --units 8 --out out",
    "crossval": f"crossval {{data}} {_QUICK} --head attention --folds 3 --out out",
    "tune": f"tune {{data}} {_QUICK} --head mean --space {{space}} --out out",
    "baseline": f"baseline {{data}} {_QUICK} --window 2 --out out",
    "evaluate": "evaluate {run} {other} --out out",
    "predict": "predict {run} {other} --out out/p.csv",
    "map": "map {run} {slide} --out out",
    "export": "export {run} --out out",
    "fine-tune": f"train {{data}} {_QUICK} --fine-tune --head linear --window 2 --out out",
    "calibrate": "calibrate {run} {other} --out out",
    "compare": "compare {run} {second} --out out",
    "explain": "predict {run} {photo} --explain out",
    "slides": f"train {{slides}} {_QUICK} --patch-size {bags.PATCH} --out out",
    "feature-files": "train {files} --epochs 3 --out out",
    "layout": "features {slides} --encoder tiny --layout clam --out out",
    "maps": "map {run} {slide} {other_slide} --out out",
}
_IMPORTED = (
    "tfbach.training.pipeline",
    "tfbach.training.search.tuner",
    "tfbach.deployment.saved_model",
    "tfbach.inference.slide_map",
    "tfbach.evaluation.report",
    "mlflow.store.tracking.sqlalchemy_store",
)

FAULTS = ("kill", "interrupt", "full", "read-only", "damage")

Fault = tuple[str, float]


def run(line: str, fault: Fault = ("", 0)) -> tuple[int, str]:
    """Runs a command in this folder, and returns its status and what it said on standard error."""
    kind, amount = fault
    said, saying = os.pipe()
    Path().chmod(0o555 if kind == "read-only" else 0o755)
    if kind == "read-only" and os.access(".", os.W_OK, effective_ids=True):
        sys.exit("File modes do not bind this user. Run as another.")
    if not (pid := os.fork()):
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        os.dup2(saying, 2)
        if kind == "full":
            resource.setrlimit(resource.RLIMIT_FSIZE, (int(amount), int(amount)))
        sys.argv[1:] = line.split()
        try:
            app.main()
        except SystemExit as ending:
            os._exit(ending.code or 0)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(99)
    os.close(saying)
    if kind in ("kill", "interrupt", "damage"):
        time.sleep(amount)
        os.kill(pid, signal.SIGINT if kind == "interrupt" else signal.SIGKILL)
    with os.fdopen(said, errors="replace") as stream:
        errors = stream.read()
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    if kind == "damage":
        for number, path in enumerate(sorted(Path("cache").rglob("*.*"))[::3]):
            data = path.read_bytes()
            path.write_bytes(data[: len(data) // 2] if number % 2 else data[::-1])
    return status, errors


def content(path: Path) -> object:
    """Returns what a file holds, less the times and the ids that differ from run to run."""
    if path.name in ("metrics.json", "run.json", "model_card.json"):
        varying = ("training_seconds", "model_sha256", "files")
        return {
            key: value for key, value in json.loads(path.read_text()).items() if key not in varying
        }
    if path.name == "trials.csv":
        return pd.read_csv(path).drop(columns="seconds").to_csv()
    if path.suffix == ".keras":
        with zipfile.ZipFile(path) as archive:
            return _arrays(archive.open("model.weights.h5"))
    if path.suffix == ".h5":
        return _arrays(path)
    if path.parent.name == "variables":  # Keras numbers an export's variables in no fixed order.
        saved = tf.train.load_checkpoint(str(path.with_name("variables")))
        names = (name for name in saved.get_variable_to_shape_map() if "VARIABLE_VALUE" in name)
        return sorted(saved.get_tensor(name).tobytes() for name in names)
    if path.suffix in (".html", ".pb"):
        return "present"
    return hashlib.sha256(path.read_bytes()).hexdigest()


def _arrays(source: object) -> dict[str, bytes]:
    arrays: dict[str, bytes] = {}
    with h5py.File(source) as file:
        file.visititems(
            lambda n, a: arrays.update({n: a[()].tobytes()} if hasattr(a, "shape") else {})
        )
    return arrays


def result() -> dict[str, object]:
    """Returns the contents of `out`. A second export adds a version, which has to be equal."""
    paths = (path for path in sorted(Path("out").rglob("*")) if path.is_file())
    return {str(path).replace("out/2/", "out/1/"): content(path) for path in paths}


def trial(line: str, folder: Path, stop: Fault | None) -> tuple[dict, str]:
    """Returns the result of a command that is stopped and given again, and any fault."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    os.environ["TFBACH_CACHE"] = str(folder / "cache")
    with chdir(folder):
        status, said = run(line, stop or ("", 0))
        if stop and status:
            if "Traceback (most recent call last)" in said or status == 99:
                return {}, f"a traceback when stopped: {said[-600:]}"
            status, said = run(line)
        had_finished = stop and status == 2 and "overwrites nothing" in said
        return result(), "" if status == 0 or had_finished else f"status {status}: {said[-600:]}"


def _feature_files(folder: Path) -> Path:
    rows = [("path", "label", "patient")]
    for n, (features, label) in enumerate(bags.witness_bags(24, 30, 16, 3)):
        rows.append((bags.write_features(folder / f"s{n}.h5", features).name, label, f"P{n}"))
    return tiny.write_manifest(folder / "files.csv", rows)


def main() -> None:
    """Prints, for each command, how many results equalled the undisturbed one."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commands", nargs="*", default=list(COMMANDS))
    parser.add_argument("--times", type=int, default=20)
    parser.add_argument("--fault", default="kill", choices=FAULTS)
    arguments, failed, rng = parser.parse_args(), 0, random.Random(0)
    # The command line would set these before it imported MLflow.
    os.environ.update(MLFLOW_DISABLE_TELEMETRY="true", MLFLOW_LOGGING_LEVEL="CRITICAL")
    signal.signal(signal.SIGINT, signal.default_int_handler)
    list(map(importlib.import_module, _IMPORTED))
    tiny.add_encoder()
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        os.environ["MLFLOW_TRACKING_URI"] = f"sqlite:///{scratch}/mlflow.db"
        home = Path(scratch)
        (home / "space.toml").write_text("dropout = [0.1, 0.3, 0.5]")
        places = {
            "data": tiny.write_cohort(home / "data", per_class=8),
            "other": tiny.write_cohort(home / "other", seed=1),
            "slide": generate_slides(home / "slides", slides=1) / "slide_01.svs",
            "space": home / "space.toml",
            "run": home / "run" / "out",
            "second": home / "second" / "out",
            "photo": home / "other" / "red" / "00.png",
            "slides": bags.write_slides(home / "bags"),
            "other_slide": home / "bags" / "tumor" / "s02.svs",
            "files": _feature_files(home / "files"),
        }
        trial(COMMANDS["train"].format(**places), home / "run", None)
        if "compare" in arguments.commands:
            trial(COMMANDS["train"].format(**places) + " --scan 2", home / "second", None)
        for name in arguments.commands:
            line, began = COMMANDS[name].format(**places), time.monotonic()
            expected, fault = trial(line, home / "work", None)
            seconds, equal = time.monotonic() - began, 0
            if fault or not expected:
                sys.exit(f"{name} fails undisturbed: {fault}")
            for _ in range(arguments.times):
                is_size = arguments.fault == "full"
                stop = (
                    arguments.fault,
                    10 ** rng.uniform(3, 5.5) if is_size else rng.uniform(0.05, seconds),
                )
                found, fault = trial(line, home / "work", stop)
                differing = [key for key in found | expected if found.get(key) != expected.get(key)]
                equal += not (fault or differing)
                if fault or differing:
                    print(f"  {name}, at {stop[1]:.2f}: {fault or differing}", flush=True)
            print(f"{name}: {equal} of {arguments.times} equal ({seconds:.1f} s each)", flush=True)
            failed += arguments.times - equal
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
