"""A small encoder and cohort, so that whole commands run quickly and with no download.

Run as a module, this is the command line with the encoders `tiny` and `tinier` added.
"""

import csv

import numpy as np
import pandas as pd
from PIL import Image

CLASSES = {"blue": (90, 90, 200), "green": (90, 200, 90), "red": (200, 90, 90)}
FEATURES = {"encoder": "tiny", "precision": "float32"}
EPOCHS = FEATURES | {"epochs": 6, "learning_rate": 0.02}
QUICK = EPOCHS | {"units": 8}
LINEAR = FEATURES | {"head": "linear"}


def add_encoder():
    import keras

    from tfbach.models.encoders.catalogue import ENCODERS, Entry

    def entry(width, seed):
        def network(x, pretrained):
            kernel = keras.initializers.RandomNormal(stddev=0.15, seed=seed)
            return keras.layers.Conv2D(width, 4, 4, activation="tanh", kernel_initializer=kernel)(x)

        return Entry(32, (128, 128, 128), (64, 64, 64), network, fetch=None)

    ENCODERS.update(tiny=entry(12, seed=1), tinier=entry(5, seed=2))


def picture(label, seed, size=(300, 520)):
    """Blotches around the class's colour, which differ from patch to patch."""
    rng = np.random.default_rng(seed)
    coarse = np.clip(rng.normal(CLASSES[label], 30, (4, 6, 3)), 0, 255).astype(np.uint8)
    return Image.fromarray(coarse).resize(size[::-1], Image.Resampling.BILINEAR)


def feature_grid(array):
    """A sample's features in one view, from `(rows, cols, width)`."""
    from tfbach.extraction.grids import ArrayGrid, JoinedGrid
    from tfbach.extraction.views import UPRIGHT
    from tfbach.imaging.grids import PatchGrid

    rows, cols, width = array.shape
    return JoinedGrid(((UPRIGHT, ArrayGrid(array.reshape(-1, width), PatchGrid(rows, cols))),))


def assert_same_answers(one, other):
    """Two runs may differ in float32's last digits."""
    pd.testing.assert_frame_equal(one.predictions, other.predictions, rtol=0, atol=1e-5)


def write_cohort(folder, per_class=12, seed=0):
    """Writes class folders and a manifest, with two images for each patient."""
    rows = [("path", "label", "patient", "site", "mpp")]
    for number, label in enumerate(CLASSES):
        (folder / label).mkdir(parents=True)
        for n in range(per_class):
            name = f"{label}/{n:02}.png"
            size = [(300, 520), (200, 200), (520, 300)][n % 3]
            picture(label, [seed, number, n], size).save(folder / name, compress_level=1)
            rows.append((name, label, f"{seed}-{label}-{n // 2}", "ABC"[n // 2 % 3], 0.5))
    return write_manifest(folder / "manifest.csv", rows)


def write_manifest(path, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return path


if __name__ == "__main__":
    from tfbach.cli import app, output

    def quieten(original=output.quieten):
        original()
        add_encoder()

    output.quieten = quieten
    app.main()
