"""Inputs of other kinds and sizes, made from BACH's in a scratch folder."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import shapely
import tifffile
from PIL import Image

from tfbach.imaging.annotations.reader import read_annotations
from tfbach.imaging.images import read_image


def manifest_of(paths: Sequence[str | Path], path: Path) -> Path:
    """Lists images that lie in class folders, with five neighbours to a patient."""
    labels = [Path(each).parent.name for each in paths]
    table = pd.DataFrame({"path": paths, "label": labels, "mpp": 0.42})
    number = table.groupby("label").cumcount() // 5
    table.assign(patient=table["label"] + number.astype(str)).to_csv(path, index=False)
    return path


def crops(photos: Sequence[str], folder: Path, each: int, size: tuple[int, int]) -> list[Path]:
    """Cuts `each` different JPEGs of this height and width from every photo."""
    rng, paths = np.random.default_rng(0), []
    for photo in map(Path, photos):
        pixels = read_image(photo)
        for number, (top, left) in enumerate(
            rng.integers(np.subtract(pixels.shape[:2], size), size=(each, 2))
        ):
            paths.append(path := _place(folder, photo, f"-{number}.jpg"))
            Image.fromarray(pixels[top : top + size[0], left : left + size[1]]).save(
                path, quality=90
            )
    return paths


def copies(photos: Sequence[str], folder: Path, each: int) -> list[Path]:
    """Copies every photo `each` times, with an ending that gives each copy its own hash."""
    paths = []
    for photo in map(Path, photos):
        for number in range(each):
            paths.append(path := _place(folder, photo, f"-{number}.jpg"))
            path.write_bytes(photo.read_bytes() + bytes([number]))
    return paths


def deep_tiffs(photos: Sequence[str], folder: Path) -> list[Path]:
    """Saves photos with 16 bits a sample, as most of BACH's own files are."""
    paths = [_place(folder, Path(photo), ".tif") for photo in photos]
    for photo, path in zip(photos, paths, strict=True):
        tifffile.imwrite(path, read_image(Path(photo)).astype(np.uint16) * 257, photometric="rgb")
    return paths


def slide_of(
    photos: Sequence[str | None],
    across: int,
    path: Path,
    compression: str | int,
    *,
    outline: bool = True,
) -> Path:
    """Joins photos, or glass for None, into a slide. `outline` adds one region that covers it."""
    glass = np.full((1536, 2048, 3), 244, np.uint8)
    rows = [photos[start : start + across] for start in range(0, len(photos), across)]
    pixels = np.vstack(
        [np.hstack([read_image(Path(p)) if p else glass for p in row]) for row in rows]
    )
    lossy = (
        {} if compression == "jpeg" else {"compressionargs": {"level": 40, "codecformat": "J2K"}}
    )
    with tifffile.TiffWriter(path) as tiff:
        for level in (pixels, pixels[::4, ::4], pixels[::16, ::16]):
            about = {"description": "Aperio layout|MPP = 0.42", "metadata": None}
            tiff.write(level, tile=(256, 256), compression=compression, **lossy, **about)
    if outline:
        outlines(
            [shapely.box(0, 0, *pixels.shape[1::-1])], ["Benign"], path.with_suffix(".geojson")
        )
    return path


def small_regions(slide: Path, count: int, folder: Path) -> Path:
    """Returns a manifest of tilted regions of about 2 × 2 patches, in the slide's own outlines."""
    regions = read_annotations(slide.with_suffix(".xml")).regions
    rng, rows = np.random.default_rng(0), []
    for patient in range(count // 10):
        region = regions[patient % len(regions)]
        spots = rng.uniform(*np.reshape(region.outline.bounds, (2, 2)), (10, 2))
        boxes = [shapely.box(x - 280, y - 250, x + 280, y + 250) for x, y in spots]
        tilted = [shapely.affinity.rotate(box, rng.uniform(0, 180)) for box in boxes]
        file = outlines(tilted, ["a", "b"] * 5, folder / f"{patient}.geojson")
        rows.append({"path": slide, "annotations": file})
    pd.DataFrame(rows).to_csv(folder / "regions.csv", index=False)
    return folder / "regions.csv"


def outlines(shapes: Sequence[shapely.Polygon], labels: Sequence[str], path: Path) -> Path:
    """Writes an annotation file as QuPath does."""
    features = [
        {
            "type": "Feature",
            "geometry": shapely.geometry.mapping(shape),
            "properties": {"classification": {"name": label}},
        }
        for shape, label in zip(shapes, labels, strict=True)
    ]
    path.write_text(json.dumps(features))
    return path


def _place(folder: Path, photo: Path, ending: str) -> Path:
    (folder / photo.parent.name).mkdir(exist_ok=True)
    return folder / photo.parent.name / f"{photo.stem}{ending}"
