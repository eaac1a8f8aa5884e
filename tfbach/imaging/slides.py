"""Opens whole slides, and tells which files are slides or parts of one."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

import numpy as np
from openslide import OpenSlide

from tfbach.errors import TfbachError
from tfbach.imaging.feature_files import FEATURE_SUFFIXES
from tfbach.imaging.formats.companions import companions
from tfbach.imaging.formats.dicom_series import dicom_instance, series_files
from tfbach.imaging.formats.image_tiles import ImageTiles
from tfbach.imaging.formats.readers import MOST_PAGES, slide_pyramid
from tfbach.imaging.formats.tiffs import open_tiff
from tfbach.imaging.images import IMAGE_SUFFIXES
from tfbach.imaging.pyramids import Pyramid
from tfbach.imaging.read_errors import CLOSED_FORMATS, decoding, refuse_closed_format
from tfbach.imaging.shapes import Size, scaled_size

SLIDE_SUFFIXES = frozenset(
    {".avs", ".bif", ".czi", ".dcm", ".mrxs", ".ndpi", ".scn", ".svs", ".svslide", ".vms", ".vmu"}
    | {".btf", ".qptiff", ".tf2", ".tf8", ".tif", ".tiff", *CLOSED_FORMATS}
)


class Slide:
    """An open slide. Reads are thread-safe, and one that fails does not spoil the next.

    Attributes:
        path: The file.
        size: Height and width at the finest level.
        levels: How many levels its pyramid has.
        mpp: The finest level's pixel size in µm, or None if it is missing or impossible.
        origin: The pixel, as (x, y), from which QuPath counts its coordinates. It is the corner of
            the scanned area on Leica and MIRAX slides, and otherwise (0, 0).
        properties: OpenSlide's properties, if OpenSlide reads the slide.
    """

    def __init__(self, path: Path, pyramid: Pyramid) -> None:
        self.path = path
        self.size = pyramid.tiles.levels[0].size
        self.levels = len(pyramid.tiles.levels)
        self.mpp = pyramid.tiles.mpp
        self.origin = pyramid.tiles.origin
        self.properties = pyramid.tiles.properties
        self._pyramid = pyramid

    def window(self, corner: np.ndarray, axes: np.ndarray, size: Size) -> np.ndarray:
        """Returns any turned and scaled window as RGB, as `Pyramid.window` does."""
        with decoding(self.path):
            return self._pyramid.window(corner, axes, size)

    def thumbnail(self, max_side: int) -> np.ndarray:
        """Returns the whole slide as RGB, no larger than `max_side` either way."""
        size = scaled_size(self.size, min(1, max_side / max(self.size)))
        steps = self.size[1] / size[1], self.size[0] / size[0]
        return self.window(np.zeros(2), np.diag(steps), size)

    def close(self) -> None:
        """Releases the file."""
        self._pyramid.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


def is_slide(path: str | Path) -> bool:
    """Tells by content whether a file is in a scanner's format or is a tiled TIFF."""
    if OpenSlide.detect_format(path) or Path(path).suffix.lower() in CLOSED_FORMATS:
        return True
    # OpenSlide's libtiff does not recognise every TIFF that tifffile does.
    with suppress(TfbachError), decoding(Path(path)), open_tiff(path) as tiff:
        return any(page.aspage().is_tiled for page in tiff.pages[:MOST_PAGES])
    return False


def slide_files(path: Path) -> list[Path]:
    """Returns every file that holds a slide's pixels, `path` first. Most slides have only one."""
    if path.suffix.lower() in IMAGE_SUFFIXES | FEATURE_SUFFIXES:
        return [path]
    with decoding(path):
        return [path, *(file for file in companions(path) or series_files(path) if file != path)]


def distinct_slides(paths: Sequence[Path]) -> list[Path]:
    """Returns the paths, in order, without those that are only parts of another path's slide.

    The DICOM files of one series in one folder are represented by the file of the finest level.
    """
    parts: set[Path] = set()
    series: dict[tuple[Path, str], list[tuple[int, Path]]] = {}
    for path in paths:
        if path.suffix.lower() not in IMAGE_SUFFIXES | FEATURE_SUFFIXES:
            parts.update(companions(path))
            if instance := dicom_instance(path):
                files = series.setdefault((path.parent, instance.series), [])
                files.append((-instance.width, path))
    for files in series.values():
        parts.update({path for _, path in files} - {min(files)[1]})
    return [path for path in paths if path not in parts]


def open_slide(path: str | Path) -> Slide:
    """Opens a slide, or a plain image as a slide of one level."""
    path = Path(path)
    with decoding(path):
        refuse_closed_format(path)
        # Under a scanner's suffix, a plain image is the overview of a slide with parts missing.
        if path.suffix.lower() in SLIDE_SUFFIXES - IMAGE_SUFFIXES or is_slide(path):
            return Slide(path, slide_pyramid(path))
        return Slide(path, Pyramid(ImageTiles(path), padded=False))
