"""Decisions, fine-tuning and slide cohorts, in the shell and in Python, at 1× and at 10×."""

import time
from pathlib import Path
from typing import Any

import pandas as pd

import tfbach
from benchmarks import inputs
from benchmarks.bench import TFBACH, Bench
from benchmarks.contest import measure, report

_LINEAR = {"head": "linear", "sensitivity": 0.9}


def _timed(title: str, name: str, *arguments: Any, out: Path, **options: Any) -> Path:
    """Times a command in the shell, and then in this process. Returns the shell's output."""
    flags = [f"--{key.replace('_', '-')}={value}" for key, value in options.items()]
    listed = [each for some in arguments for each in (some if isinstance(some, list) else [some])]
    seconds, memory = measure(TFBACH, name, *listed, "--out", out, *flags)
    began = time.perf_counter()
    getattr(tfbach, name)(*arguments, out.with_name(f"python-{out.name}"), **options)
    again = time.perf_counter() - began
    print(f"  {title:<24}{seconds:6.1f} s {memory:4.1f} GB, in Python {again:5.1f} s", flush=True)
    return out


def decisions(bench: Bench) -> None:
    """From a threshold to patients' answers, on 400 and 4,000 photos of one patch, cached."""
    for each in (1, 10):
        folder = bench.folder(f"decisions-{each}")
        paths = inputs.crops(bench.photos, folder, 2 * each, (256, 256))
        tfbach.features(every := inputs.manifest_of(paths, folder / "every.csv"))
        table, data, new = pd.read_csv(every), folder / "data.csv", folder / "new.csv"
        is_new = table["patient"].str[-1].astype(int) % 2 == 1
        table[~is_new].to_csv(data, index=False)
        table[is_new].to_csv(new, index=False)
        print(f"{is_new.sum():,} photos")
        run = _timed("train --sensitivity", "train", data, out=folder / "run", **_LINEAR)
        other = tfbach.train(data, folder / "other", penalty=1, **_LINEAR).folder
        _timed("compare", "compare", [run, other], out=folder / "comparison")
        _timed("calibrate", "calibrate", run, new, out=folder / "calibrated")
        _timed("predict --by patient", "predict", run, new, out=folder / "p.csv", by="patient")


def fine_tuning(bench: Bench) -> None:
    """`train --preset accurate` for one epoch, on 40 and 400 photos of 512 pixels."""
    for step in (10, 1):
        folder = bench.folder(f"tuning-{step}")
        paths = inputs.crops(bench.photos[::step], folder, 1, (512, 512))
        data, out = inputs.manifest_of(paths, folder / "data.csv"), folder / "run"
        options = "--preset=accurate", "--epochs=1", "--split=random"
        report(f"{len(paths)} photos", *measure(TFBACH, "train", data, "--out", out, *options))


def slide_cohorts(bench: Bench) -> None:
    """From slides to maps and an export's answers, on 10 and 100 slides of 48 patches, cached."""
    for count in (10, 100):
        folder = bench.folder(f"cohort-{count}")
        for number, photo in enumerate(bench.photos[:: 400 // count]):
            (place := folder / "slides" / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
            inputs.slide_of([photo, None], 2, place / f"{number}.svs", "jpeg", outline=False)
        tfbach.features(data := folder / "slides")
        print(f"{count} slides")
        run = _timed("train", "train", data, out=folder / "run", epochs=2)
        files = _timed("features --layout", "features", data, out=folder / "h5", layout="clam")
        _timed("train on those files", "train", files, out=folder / "of-files", epochs=2)
        _timed("map", "map", run, data, out=folder / "maps")
        export = tfbach.export(run, folder / "export").folder
        report("  predict, SavedModel", *measure(TFBACH, "predict", export, data))


WORKS = (decisions, fine_tuning, slide_cohorts)
