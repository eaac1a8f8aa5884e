"""A cohort of small tiles, as large as IDC's."""

import os
from pathlib import Path

import imagecodecs
import numpy as np

from benchmarks.bench import TFBACH, Bench
from benchmarks.contest import Contestant, measure, race, report, show
from tfbach.imaging.images import read_image

TILES, PATIENTS, WIDTH = 277_000, 279, 1024
ROUNDS, TILES_A_ROUND = 4, 1000


def many_tiles(bench: Bench) -> None:
    """Every step but encoding on 277,000 tiles. A cheap encoder of GoogLeNet's width stands in."""
    data, work = idc_tree(bench, bench.folder("idc"), TILES), bench.folder("idc-runs")
    encoder = ["--encoder", cheap_encoder(work / "cheap.keras")]
    report("inspect", *measure(TFBACH, "inspect", data))
    report("features, with the cheap encoder", *measure(TFBACH, "features", data, *encoder))
    linear = ["--head", "linear", "--penalty", 0.03, "--refit", "--out", work / "run"]
    report("train, from the cache", *measure(TFBACH, "train", data, *encoder, *linear))
    report("predict, from the cache", *measure(TFBACH, "predict", work / "run", data))


def tile_features(bench: Bench) -> None:
    """Tiles to features in GoogLeNet, beside the bare encoder on pixels in memory."""
    trees = [idc_tree(bench, bench.folder(f"tiles-{n}"), TILES_A_ROUND) for n in range(ROUNDS)]
    options = {"patch_size": 50}
    contestants = {
        "from files": Contestant(
            "ours.features", {"rounds": [[os.fspath(tree)] for tree in trees], "options": options}
        ),
        "bare encoder": Contestant("ours.bare_encoder", {"count": TILES_A_ROUND, **options}),
    }
    show(f"Features of {ROUNDS * TILES_A_ROUND:,} tiles", race(contestants, ROUNDS), sum)


def idc_tree(bench: Bench, folder: Path, count: int) -> Path:
    """Writes IDC's layout, with blends of two real tiles of one class."""
    rng = np.random.default_rng(0)
    tiles = (map(read_image, sorted(bench.data.glob(f"idc/*/{label}/*.png"))) for label in (0, 1))
    real = [[np.float32(tile) for tile in each if tile.shape == (50, 50, 3)] for each in tiles]
    for number in range(count):
        patient, label = 8000 + number % PATIENTS, int(rng.random() < 0.28)
        first, second = (real[label][n] for n in rng.integers(len(real[label]), size=2))
        pixels = (first + rng.uniform(0.1, 0.4) * (second - first)).astype(np.uint8)
        path = folder / f"{patient}/{label}/{patient}_idx5_x{number}_y1_class{label}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(imagecodecs.png_encode(pixels, level=0))
    return folder


def cheap_encoder(path: Path) -> Path:
    """Saves a random network that takes next to no time."""
    import keras

    keras.utils.set_random_seed(0)
    layers = [
        keras.Input((50, 50, 3)),
        keras.layers.Rescaling(1 / 128, -1),
        keras.layers.Conv2D(64, 5, 5, activation="relu"),
        keras.layers.GlobalAveragePooling2D(),
        keras.layers.Dense(WIDTH, "relu"),
    ]
    keras.Sequential(layers).save(path)
    return path


WORKS = (many_tiles, tile_features)
