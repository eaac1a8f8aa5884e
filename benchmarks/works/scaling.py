"""Ten times the usual input."""

import pandas as pd
import shapely

import tfbach
from benchmarks import inputs
from benchmarks.bench import TFBACH, Bench
from benchmarks.contest import measure, report


def _tenfold(title: str, small: list, large: list) -> None:
    costs = [measure(TFBACH, *command) for command in (small, large)]
    for size, cost in zip(("1×", "10×"), costs, strict=True):
        report(f"{title}, {size}", *cost)
    time, memory = (big / little for little, big in zip(*costs, strict=True))
    print(f"  {time:.1f}× the time, and {memory:.2f}× the memory")


def many_files(bench: Bench) -> None:
    """`inspect` on 4,000 photos of full size, twice."""
    inputs.copies(bench.photos, folder := bench.folder("many"), 10)
    for turn in ("first", "second"):
        report(f"inspect, 4,000 photos, {turn} time", *measure(TFBACH, "inspect", folder))


def many_photos(bench: Bench) -> None:
    """`train` for 2 epochs from an empty cache, then `predict`, on 400 and 4,000 small photos."""
    folder = bench.folder("photos")
    paths = inputs.crops(bench.photos, folder, 11, (512, 512))
    large = [path for number, path in enumerate(paths) if number % 11]
    data = [inputs.manifest_of(each, folder / f"{len(each)}.csv") for each in (paths[::11], large)]
    runs = [each.with_suffix("") for each in data]
    training = (
        ["train", d, "--out", run, "--epochs", 2] for d, run in zip(data, runs, strict=True)
    )
    _tenfold("train, 400 photos of 4 patches", *training)
    _tenfold("predict, the same from the cache", *(["predict", runs[0], each] for each in data))


def many_regions(bench: Bench) -> None:
    """`predict` on 200 and 2,000 small regions."""
    data = (inputs.small_regions(bench.slide, n, bench.folder(f"regions/{n}")) for n in (200, 2000))
    _tenfold("predict, 200 regions", *(["predict", bench.trained(), each] for each in data))


def long_region(bench: Bench) -> None:
    """`predict` on one huge region: a rectangle on A03, most of which is unscanned."""
    sample = tfbach.inspect(bench.slide).samples[0]
    side, commands = 256 / sample.zoom(tfbach.Run.open(bench.trained()).settings.scale), []
    for cols, rows in ((70, 50), (219, 160)):
        box, manifest = shapely.box(0, 0, cols * side, rows * side), bench.scratch / f"{cols}.csv"
        file = inputs.outlines([box], ["Benign"], manifest.with_suffix(".geojson"))
        pd.DataFrame({"path": [bench.slide], "annotations": file}).to_csv(manifest)
        commands.append(["predict", bench.trained(), manifest])
    _tenfold("predict, a region of 3,500 patches", *commands)


WORKS = (many_files, many_photos, many_regions, long_region)
