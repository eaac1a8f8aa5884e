"""Generated cohorts, for trying tfbach without any real data."""

import csv
import io
import json
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from tfbach import progress
from tfbach.cohort.synthetic_tissue import CLASSES, PAINTED_MPP, Stain, paint
from tfbach.files import aside, write_text

NOTE = (
    "This data is synthetic. tfbach drew it from random shapes, and the patients do not exist.\n"
    "Results on it show that the software works, and say nothing about real tissue.\n"
)

_PHOTOS_A_PATIENT = 2
_PHOTO_SIZES = ((512, 768), (512, 768), (480, 700), (512, 512), (768, 512), (400, 760))

_SLIDE_SIZE = (1536, 2048)
_SLIDE_MPPS = (0.5, 0.25, 0.5)
_LESIONS = ("Benign", "InSitu", "Invasive")
_LESION_AREA = (560, 560)


def generate_cohort(folder: str | Path, *, per_class: int = 16, seed: int = 0) -> Path:
    """Writes photos of four classes, two to a patient, and returns the path of their manifest."""
    folder = Path(folder)
    write_text(folder / "SYNTHETIC.txt", NOTE)
    manifest = io.StringIO()
    rows = csv.writer(manifest, lineterminator="\n")
    rows.writerow(["path", "label", "patient", "mpp"])
    with progress.task("Generating images", len(CLASSES) * per_class) as advance:
        for kind, label in enumerate(CLASSES):
            for index in range(per_class):
                patient = index // _PHOTOS_A_PATIENT * len(CLASSES) + kind + 1
                stain = Stain.random(np.random.default_rng([seed, 0, patient]))
                rng = np.random.default_rng([seed, 1 + kind, index])
                size = _PHOTO_SIZES[rng.integers(len(_PHOTO_SIZES))]
                name = f"{label}/{label.lower()}_{index + 1:03}.jpg"
                with aside(folder / name) as partial:
                    paint(label, size, stain, rng).save(partial, quality=90)
                rows.writerow([name, label, f"P{seed}-{patient:03}", PAINTED_MPP])
                advance(1)
    write_text(folder / "manifest.csv", manifest.getvalue())
    return folder / "manifest.csv"


def generate_slides(
    folder: str | Path, *, slides: int = 6, seed: int = 0, enlarge: int = 1
) -> Path:
    """Writes pyramidal slides at 20× and 40×, each with three outlined lesions, into `folder`.

    A slide is 1 mm wide. `enlarge` multiplies that, and the lesions' size, at the same scale.
    """
    folder = Path(folder)
    write_text(folder / "SYNTHETIC.txt", NOTE)
    with progress.task("Generating slides", slides) as advance:
        for index in range(slides):
            picture, outlines = _slide(np.random.default_rng([seed, index]), enlarge)
            mpp = _SLIDE_MPPS[index % len(_SLIDE_MPPS)]
            finer = round(PAINTED_MPP / mpp)
            path = folder / f"slide_{index + 1:02}.svs"
            _write_pyramid(path, picture.resize([finer * n for n in picture.size]), mpp)
            features = [_feature(label, finer * points) for label, points in outlines.items()]
            collection = {"type": "FeatureCollection", "features": features}
            write_text(path.with_suffix(".geojson"), json.dumps(collection))
            advance(1)
    return folder


def _slide(rng: np.random.Generator, enlarge: int) -> tuple[Image.Image, dict[str, np.ndarray]]:
    """Returns tissue on glass with a row of lesions above normal tissue, and their outlines."""
    stain = Stain.random(rng)
    height, width = (enlarge * side for side in _SLIDE_SIZE)
    area = enlarge * _LESION_AREA[0], enlarge * _LESION_AREA[1]
    picture = Image.new("RGB", (width, height), (246, 246, 246))
    picture.paste(paint("Normal", (height - 128, width - 128), stain, rng), (64, 64))
    outlines = {}
    for place, kind in enumerate(rng.permutation(len(_LESIONS))):
        corner = enlarge * np.array([100 + 640 * place, 90])
        points = enlarge * _outline(rng)
        mask = Image.new("L", area)
        ImageDraw.Draw(mask).polygon(points.ravel().tolist(), fill=255)
        lesion = paint(_LESIONS[kind], area, stain, rng)
        picture.paste(lesion, tuple(corner.tolist()), mask)
        outlines[_LESIONS[kind]] = points + corner
    return picture, outlines


def _outline(rng: np.random.Generator) -> np.ndarray:
    """Returns a wavy, tilted ellipse inside `_LESION_AREA`."""
    turn = np.linspace(0, 2 * np.pi, 48, endpoint=False)
    wave = 1 + 0.05 * np.sin(5 * turn + rng.uniform(0, 6))
    points = wave * (
        rng.uniform(225, 265) * np.cos(turn) + 1j * rng.uniform(130, 220) * np.sin(turn)
    )
    points = points * np.exp(1j * rng.uniform(0, np.pi))
    return np.column_stack([points.real, points.imag]) + np.array(_LESION_AREA) / 2


def _feature(label: str, points: np.ndarray) -> dict:
    ring = [*points.round(1).tolist(), points[0].round(1).tolist()]
    return {
        "type": "Feature",
        "geometry": {"type": "Polygon", "coordinates": [ring]},
        "properties": {"objectType": "annotation", "classification": {"name": label}},
    }


def _write_pyramid(path: Path, picture: Image.Image, mpp: float) -> None:
    import tifffile

    with aside(path) as partial, tifffile.TiffWriter(partial) as tiff:
        for level in (picture, picture.reduce(4)):
            tiff.write(
                np.asarray(level),
                tile=(256, 256),
                compression="jpeg",
                description=f"Aperio layout, synthetic tissue by tfbach|MPP = {mpp}",
                metadata=None,
            )
