"""Training, beside PyTorch and stock Keras."""

import sys
from math import prod

import numpy as np

from benchmarks import inputs
from benchmarks.bench import PRECISIONS, Bench
from benchmarks.contest import Contestant, measure, race, report, show
from tfbach.imaging.annotations.reader import read_annotations
from tfbach.imaging.regions import region_grid


def _trainers(bench: Bench, precisions: tuple[str, ...], **work: object) -> dict[str, Contestant]:
    contestants = {"tfbach": Contestant("ours.steps", work | {"precision": "auto"})}
    for precision in precisions:
        arguments = work | {"precision": precision}
        contestants[f"PyTorch {precision}"] = bench.peer("steps", **arguments)
        contestants[f"stock Keras {precision}"] = Contestant("stock_keras.steps", arguments)
    return contestants


def _steps(bench: Bench, units: int, repeat: int) -> None:
    work = {"batches": [[48] * 16], "repeat": repeat, "units": units}
    contestants = _trainers(bench, PRECISIONS, **work)
    contestants["tfbach float32"] = Contestant("ours.steps", work | {"precision": "float32"})
    each = {name: np.divide(totals, repeat) for name, totals in race(contestants, 5).items()}
    show(f"Training step, 16 × 48 patches, {units} units (median)", each)


def step(bench: Bench) -> None:
    """A training step of the default head."""
    _steps(bench, 2000, repeat=5)


def narrow_step(bench: Bench) -> None:
    """A training step at a width that nothing was tuned to."""
    _steps(bench, 300, repeat=20)


def epoch(bench: Bench) -> None:
    """An epoch on 240 photos, in which tfbach also makes its batches and averages its weights."""
    work = {"batches": [[48] * 16], "repeat": 15, "units": 2000, "precision": "float32"}
    contestants = {
        "tfbach": Contestant("ours.head_epochs", {"photos": 240}),
        "PyTorch float32": bench.peer("steps", **work),
    }
    show("Training epoch, 240 photos (median)", race(contestants, 3))


def region_epoch(bench: Bench) -> None:
    """A training epoch on the lengths of 32 of the smaller BACH regions. A round is a batch."""
    files = sorted((bench.data / "annotations" / "bach").glob("*.xml"))
    lengths = [prod(region_grid(r, 1)) for file in files for r in read_annotations(file).regions]
    kept = np.random.default_rng(0).permutation([n for n in lengths if n <= 6000])[:32].tolist()
    batches = [kept[first : first + 16] for first in range(0, len(kept), 16)]
    trainers = _trainers(bench, ("float32",), batches=batches, repeat=1, units=2000)
    title = f"Training epoch, {len(kept)} regions with {sum(kept):,} patches"
    show(title, race(trainers, len(batches)), sum)


def long_batch(bench: Bench) -> None:
    """Memory of training on 16 regions of 2,048 patches."""
    code = "from benchmarks.contestants.ours import steps; steps([[2048] * 16], 2, 2000, 'auto')(0)"
    report("Two steps on 16 × 2,048 patches", *measure(sys.executable, "-c", code))


def fine_tuning_epoch(bench: Bench) -> None:
    """An epoch of the accurate preset on 80 photos, beside timm."""
    work = {"manifest": str(inputs.manifest_of(bench.photos[::5], bench.scratch / "tuned.csv"))}
    contestants = {
        "tfbach": Contestant("ours.fine_tuning_epochs", work),
        "timm bfloat16": bench.peer("fine_tuning_epochs", **work),
    }
    show("Fine-tuning epoch, 80 photos (median)", race(contestants, 5))


def search(bench: Bench) -> None:
    """A short grid at full width: 4 results, on 48 photos, with half the epochs and patience."""
    paths = [path for start in range(0, 400, 100) for path in bench.photos[start : start + 96 : 8]]
    manifest = inputs.manifest_of(paths, bench.scratch / "short.csv")
    space = {"learning_rate": [1e-4, 1e-3], "patience": [0, 3]}
    work = {"manifest": str(manifest), "space": space, "epochs": 15}
    ours, stock = Contestant("ours.search", work), Contestant("stock_keras.search", work)
    show("Search", race({"tfbach": ours, "stock keras-tuner": stock}, 1))


WORKS = (step, narrow_step, epoch, region_epoch, long_batch, fine_tuning_epoch, search)
