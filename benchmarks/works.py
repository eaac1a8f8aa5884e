"""The works that are timed."""

import json
import statistics
import sys
from dataclasses import dataclass
from math import prod
from pathlib import Path

import numpy as np
import pandas as pd
import shapely

import tfbach
from benchmarks.contest import Contestant, measure, race, show
from tfbach.imaging.annotations.reading import read_annotations
from tfbach.imaging.regions import region_grid

TFBACH = Path(sys.executable).with_name("tfbach")
PRECISIONS = ("float32", "bfloat16")


@dataclass
class Bench:
    """Where the data is, where to write, and the Python that has the peers."""

    data: Path
    scratch: Path
    peers: str
    run: Path | None

    @property
    def photos(self) -> list[str]:
        """BACH's 400 photos."""
        return sorted(map(str, (self.data / "bach" / "Photos").glob("*/*.*")))

    @property
    def slide(self) -> Path:
        """BACH's slide A03."""
        return self.data / "bach" / "WSI" / "A03.svs"

    def trained(self) -> Path:
        """Returns a run of the default model."""
        if not self.run:
            train(self)
        return self.run

    def export(self, name: str, *options: str) -> str:
        """Returns an export of that run."""
        measure(TFBACH, "export", self.trained(), "--out", self.scratch / name, *options)
        return str(self.scratch / name / "1")


def _report(title: str, seconds: float, gigabytes: float) -> None:
    print(f"\n{title}: {seconds:.1f} s, peak memory {gigabytes:.2f} GB", flush=True)


def _trainers(bench: Bench, precisions: tuple[str, ...], **work: object) -> dict[str, Contestant]:
    contestants = {"tfbach": Contestant("ours.steps", work | {"precision": "auto"})}
    for precision in precisions:
        arguments = work | {"precision": precision}
        contestants[f"PyTorch {precision}"] = Contestant(
            "torch_peers.steps", arguments, bench.peers
        )
        contestants[f"stock Keras {precision}"] = Contestant("stock_keras.steps", arguments)
    return contestants


def step(bench: Bench) -> None:
    """A training step on 16 × 48 patches."""
    repeat = 6
    seconds = race(_trainers(bench, PRECISIONS, batches=[[48] * 16], repeat=repeat), rounds=5)
    each = {name: [total / repeat for total in totals] for name, totals in seconds.items()}
    show("Training step, 16 × 48 patches (median)", each)


def features(bench: Bench) -> None:
    """Files to features. A round is 40 photos."""
    work = {"rounds": [bench.photos[start::10] for start in range(10)]}
    peer = Contestant("torch_peers.tiatoolbox_features", work | {"batch_size": 8}, bench.peers)
    ours = Contestant("ours.features", work | {"precision": "auto", "scale": 0.42})
    show("Files to features, 400 photos", race({"tfbach": ours, "TIAToolbox": peer}, 10), sum)


def train(bench: Bench) -> None:
    """`train` on BACH from an empty cache."""
    bench.run = bench.scratch / "run"
    manifest = bench.data / "bach" / "patient_split.csv"
    _report("tfbach train", *measure(TFBACH, "train", manifest, "--out", bench.run))


def start(bench: Bench) -> None:
    """Commands from a cold start."""
    helping = [measure(TFBACH, "--help")[0] for _ in range(15)]
    print(f"\ntfbach --help: {statistics.median(helping):.2f} s")
    importing = [measure(sys.executable, "-c", "import tensorflow") for _ in range(3)]
    _report("import tensorflow", *np.median(importing, axis=0))
    predicting = [measure(TFBACH, "predict", bench.trained(), photo) for photo in bench.photos[:3]]
    _report("tfbach predict, one photo", *np.median(predicting, axis=0))


def regions(bench: Bench) -> None:
    """The rate of features from rotated regions, beside that from photos."""
    inputs = {"photos": bench.photos[:10], "regions of A03": [str(bench.slide)]}
    cohort = tfbach.inspect(bench.slide)
    scale = cohort.scale()
    scales = {"photos": 0.42, "regions of A03": scale}
    patches = {"photos": 480, "regions of A03": cohort.summary()["patches"].sum()}
    work = {n: {"rounds": [inputs[n]] * 5, "precision": "auto", "scale": scales[n]} for n in inputs}
    seconds = race({name: Contestant("ours.features", work[name]) for name in inputs}, 5)
    show(
        "Features of 1,000 patches",
        {n: [1000 * s / patches[n] for s in seconds[n]] for n in inputs},
    )


def region_epoch(bench: Bench) -> None:
    """A training epoch on the lengths of the smaller BACH regions. A round is a batch."""
    files = sorted((bench.data / "annotations" / "bach").glob("*.xml"))
    lengths = [prod(region_grid(r, 1)) for file in files for r in read_annotations(file).regions]
    kept = np.random.default_rng(0).permutation([n for n in lengths if n <= 6000]).tolist()
    batches = [kept[first : first + 16] for first in range(0, len(kept), 16)]
    seconds = race(_trainers(bench, ("float32",), batches=batches, repeat=1), len(batches))
    show(f"Training epoch, {len(kept)} regions with {sum(kept):,} patches", seconds, sum)


def long_batch(bench: Bench) -> None:
    """Memory of training on 16 regions of 2,048 patches."""
    code = "from benchmarks.contestants.ours import steps; steps([[2048] * 16], 2, 'auto')(0)"
    _report("Two steps on 16 × 2,048 patches", *measure(sys.executable, "-c", code))


def long_region(bench: Bench) -> None:
    """Predicting one huge region: a rectangle on A03, most of which is unscanned."""
    sample = tfbach.inspect(bench.slide).samples[0]
    side = 256 / sample.zoom(tfbach.Run.open(bench.trained()).settings.scale)
    for cols, rows in ((70, 50), (219, 160)):
        outline = shapely.geometry.mapping(shapely.box(0, 0, cols * side, rows * side))
        annotations, manifest = bench.scratch / "long.geojson", bench.scratch / "long.csv"
        annotations.write_text(json.dumps({"type": "Feature", "geometry": outline}))
        pd.DataFrame({"path": [bench.slide], "annotations": annotations}).to_csv(manifest)
        cost = measure(TFBACH, "predict", bench.trained(), manifest)
        _report(f"tfbach predict, a region of {rows * cols:,} patches", *cost)


def search(bench: Bench) -> None:
    """A short grid at full width: 4 results, on 48 photos, with half the epochs and patience."""
    paths = [path for start in range(0, 400, 100) for path in bench.photos[start : start + 96 : 8]]
    manifest = bench.scratch / "short.csv"
    pd.DataFrame({"path": paths, "label": [Path(p).parent.name for p in paths]}).to_csv(manifest)
    space = {"learning_rate": [1e-4, 1e-3], "patience": [0, 3]}
    work = {"manifest": str(manifest), "space": space, "epochs": 15}
    ours, stock = Contestant("ours.search", work), Contestant("stock_keras.search", work)
    show("Search", race({"tfbach": ours, "stock keras-tuner": stock}, 1))


def latency(bench: Bench) -> None:
    """One photo through each loaded model."""
    work = {"photo": bench.photos[0]}
    exports = {p: bench.export(p, "--precision", p) for p in PRECISIONS}
    contestants = {
        f"SavedModel {precision}": Contestant("ours.served", work | {"export": export})
        for precision, export in exports.items()
    }
    contestants["stock model.export()"] = Contestant("stock_keras.served", work)
    contestants["tfbach.load(RUN)"] = Contestant("ours.loaded", work | {"model": str(bench.run)})
    show("One photo (median)", race(contestants, 9))


def litert(bench: Bench) -> None:
    """Size, latency and agreement of the quantised LiteRT files."""
    export = bench.export("litert", "--format", "litert", "--quantize")
    size = sum(path.stat().st_size for path in Path(export).glob("*.tflite"))
    work = {"model": export, "photo": bench.photos[0]}
    show(
        f"LiteRT, {size / 1e6:.1f} MB: one photo",
        race({"int8": Contestant("ours.loaded", work)}, 5),
    )
    ours, mobile = (tfbach.predict(model, bench.photos).table for model in (bench.run, export))
    same = (ours["prediction"] == mobile["prediction"]).sum()
    print(f"  The same prediction as the run on {same} of {len(ours)} photos")


WORKS = {
    work.__name__: work
    for work in (
        *(step, features, train, start, regions, region_epoch),
        *(long_batch, long_region, search, latency, litert),
    )
}
