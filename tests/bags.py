"""Small whole slides, and feature files as TRIDENT, CLAM and STAMP write them."""

import h5py
import numpy as np
import tifffile

from tests import tiny

STROMA, LESION = (225, 150, 200), (110, 70, 170)
PATCH = 128


def write_slide(path, tissue, lesion=(), seed=0, mpp=0.5, grid=(6, 8)):
    """Paints cells of `PATCH` pixels on glass. `tissue` is left, top, right and bottom."""
    rng = np.random.default_rng(seed)
    cells = np.full((*grid, 3), 245.0)
    left, top, right, bottom = tissue
    cells[top:bottom, left:right] = rng.normal(STROMA, 4, (bottom - top, right - left, 3))
    for row, col in lesion:
        cells[row, col] = rng.normal(LESION, 4)
    pixels = cells.astype(np.uint8).repeat(PATCH, 0).repeat(PATCH, 1)
    stated = {"resolution": (1e4 / mpp,) * 2, "resolutionunit": "centimeter"} if mpp else {}
    if path.suffix == ".svs":
        stated = {"description": f"Aperio layout|MPP = {mpp}", "metadata": None}
    path.parent.mkdir(parents=True, exist_ok=True)
    tifffile.imwrite(path, pixels, tile=(256, 256), compression="zlib", **stated)
    return path


def write_slides(folder, count=24):
    """Two slides for each patient. A `tumor` slide has one patch of lesion, in row 2, column 3."""
    rows = [("path", "label", "patient")]
    for n in range(count):
        label = ("normal", "tumor")[n // 2 % 2]
        name = f"{label}/s{n:02}.{('svs', 'tiff')[n % 2]}"
        write_slide(folder / name, (1, 1, 5 + n % 3, 5), [(2, 3)] * (label == "tumor"), n)
        rows.append((name, label, f"P{n // 2}"))
    return tiny.write_manifest(folder / "slides.csv", rows)


def write_features(path, features, tool="clam", extractor="uni_v1", coords=None):
    """Lays the patches in columns of ten, 512 pixels or 256 µm apart."""
    if coords is None:
        coords = 512 * np.column_stack(np.divmod(np.arange(len(features)), 10)) + (1000, 300)
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        if tool == "stamp":
            file["feats"], file["coords"] = np.float16(features), np.float32(coords) / 2
            file.attrs.update(extractor=extractor, unit="um", tile_size_um=256.0, tile_size_px=224)
            return path
        for name, values in (("features", np.float32(features)), ("coords", coords)):
            row = values.shape[1:]
            file.create_dataset(name, data=values, chunks=(1, *row), maxshape=(None, *row))
        if tool == "trident":
            file["features"].attrs.update(name=path.stem, encoder=extractor)
            file["coords"].attrs.update(
                patch_size=256, patch_size_level0=512, target_magnification=20, overlap=0
            )
    return path


def witness_bags(count, patches, width, witnesses, seed=0):
    """Yields features and a label. Slides differ in their mix of tissues, and in an offset.

    The first `witnesses` patches of a `tumor` slide are of a tissue that no other slide has.
    """
    rng = np.random.default_rng(seed)
    tissues = rng.normal(size=(9, width)) * 12 / width**0.5
    for n in range(count):
        kinds = rng.choice(8, patches, p=rng.dirichlet(np.ones(8)))
        kinds[: witnesses * (n % 2)] = 8
        noise = rng.normal(size=(patches, width)) + 0.3 * rng.normal(size=width)
        yield np.float32(5 + tissues[kinds] + noise), ("normal", "tumor")[n % 2]
