"""Each feature through each interface, cold and warm."""

import os
import statistics
import subprocess
import sys
import time
from typing import Any
from unittest.mock import patch

import numpy as np

import tfbach
from benchmarks import inputs
from benchmarks.bench import PRECISIONS, TFBACH, Bench
from benchmarks.contest import Contestant, measure, race, report, show

_FIRST_STEP = """
import time, tensorflow
start = time.perf_counter()
import contextlib, os, sys, tfbach.cli.app, tfbach.cli.output, tfbach.progress
def stop(amount):
    if amount:
        print(time.perf_counter() - start, flush=True)
        os._exit(0)
tfbach.cli.output.quieten = lambda: None
show = lambda name, _: contextlib.nullcontext(stop if name == "Training" else bool)
tfbach.progress.set_display(show)
tfbach.cli.app.main()
"""


def start(bench: Bench) -> None:
    """What comes before the work: imports, and a second `train` up to its first step."""
    helping = [measure(TFBACH, "--help") for _ in range(9)]
    report("tfbach --help", *np.median(helping, axis=0))
    importing = [measure(sys.executable, "-c", "import tensorflow") for _ in range(3)]
    report("import tensorflow", *np.median(importing, axis=0))
    measure(TFBACH, "features", bench.manifest)
    command = [sys.executable, "-c", _FIRST_STEP, "train", bench.manifest, "--out"]
    steps = [
        float(subprocess.check_output([*command, bench.scratch / f"second-{n}"])) for n in range(3)
    ]
    print(f"A second train: its first step ends {statistics.median(steps):.1f} s after the import")


def fixed_costs(bench: Bench) -> None:
    """`train` on 40 small photos from the cache, and `predict` on a new one, beside the imports."""
    folder = bench.folder("fixed")
    paths = inputs.crops(bench.photos[::10], folder, 1, (512, 512))
    data, short = inputs.manifest_of(paths, folder / "small.csv"), ["--epochs=2", "--split=random"]
    measure(TFBACH, "train", data, *short, "--out", run := folder / "run")
    rounds = [
        {
            "import tensorflow, keras": (sys.executable, "-c", "import tensorflow, keras"),
            "train": (TFBACH, "train", data, *short, "--out", folder / f"run-{turn}"),
            "predict": (TFBACH, "predict", run, bench.photos[turn]),
        }
        for turn in range(3)
    ]
    seconds = np.transpose([[measure(*command)[0] for command in each.values()] for each in rounds])
    show("From the shell (median)", dict(zip(rounds[0], seconds.tolist(), strict=True)))


def commands(bench: Bench) -> None:
    """Each command on 40 small photos: in the shell with an empty cache, then again, then here."""
    folder, run = bench.folder("commands"), bench.trained()
    paths = inputs.crops(bench.photos[::5], folder, 1, (512, 512))
    data, other = (inputs.manifest_of(paths[n::2], folder / f"{n}.csv") for n in range(2))
    (space := folder / "space.toml").write_text("dropout = [0.4, 0.6]")
    short = {"epochs": 2, "split": "random"}
    calls: list[tuple[str, list, dict[str, Any]]] = [
        ("inspect", [data], {}),
        ("features", [data], {"out": ".h5"}),
        ("train", [data], {"out": ""} | short),
        ("crossval", [data], {"out": "", "folds": 2} | short),
        ("tune", [data], {"out": "", "space": space} | short),
        ("baseline", [data], {"out": "", "encoder": "googlenet", "window": 1} | short),
        ("evaluate", [run, other], {"out": ""}),
        ("predict", [run, bench.photos[0]], {}),
        ("predict", [run, bench.photos[0]], {"explain": ""}),
        ("map", [run, bench.slide], {"out": ""}),
    ]
    print(f"\n{'':<18}{'CLI, cold':>18}{'CLI, cached':>18}{'Python, cached':>18}")
    for number, (name, arguments, options) in enumerate(calls):
        places = (folder / f"{number}-{turn}" for turn in range(3))
        turns = [
            options | {k: f"{place}{v}" for k, v in options.items() if k in ("out", "explain")}
            for place in places
        ]
        with _cache(str(folder / f"cache-{number}")):
            flags = ([f"--{key}={value}" for key, value in turn.items()] for turn in turns[:2])
            costs = [measure(TFBACH, name, *arguments, *each) for each in flags]
            began = time.perf_counter()
            getattr(tfbach, name)(*arguments, **turns[2])
        cells = "".join(f"{seconds:8.1f} s {memory:4.1f} GB" for seconds, memory in costs)
        title = f"{name} --explain" if "explain" in options else name
        print(f"{title:<18}{cells}{time.perf_counter() - began:16.1f} s", flush=True)


def _cache(folder: str) -> Any:
    return patch.dict(os.environ, TFBACH_CACHE=folder)


def latency(bench: Bench) -> None:
    """One photo through each loaded model, and through `predict` from a cold start."""
    work = {"photo": bench.photos[0]}
    exports = {f"SavedModel {p}": bench.export(p, "--precision", p) for p in PRECISIONS}
    mobile = bench.export("litert", "--format", "litert", "--quantize")
    contestants = {n: Contestant("ours.served", work | {"export": exports[n]}) for n in exports}
    contestants["stock model.export()"] = Contestant("stock_keras.served", work)
    contestants["tfbach.load(RUN)"] = Contestant("ours.loaded", work | {"model": str(bench.run)})
    contestants["LiteRT, quantised"] = Contestant("ours.loaded", work | {"model": mobile})
    show("One photo (median)", race(contestants, 9))
    for name, model in ({"a run": bench.run} | exports | {"LiteRT": mobile}).items():
        with _cache(str(bench.scratch / f"empty {name}")):
            report(f"predict, one photo, {name}", *measure(TFBACH, "predict", model, work["photo"]))


WORKS = (start, fixed_costs, commands, latency)
