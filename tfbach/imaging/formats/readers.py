"""Chooses the reader of a slide: OpenSlide where it reads the file rightly, and else another."""

import importlib.util
import re
from contextlib import suppress
from pathlib import Path

import numpy as np
from openslide import OpenSlide, OpenSlideError
from tifffile import COMPRESSION, TiffFile

from tfbach.errors import TfbachError
from tfbach.imaging.formats.dicom_series import is_dicom
from tfbach.imaging.formats.openslide_tiles import OpenSlideTiles
from tfbach.imaging.formats.tiff_tiles import TiffTiles
from tfbach.imaging.formats.tiffs import TIFF_SIGNATURES, open_tiff, tiff_mpp, tile_grid
from tfbach.imaging.pyramids import Pyramid, Tiles
from tfbach.imaging.read_errors import CONVERT, signature, unsupported

# No slide has more levels, labels and overviews than this. A stack may have thousands of pages.
MOST_PAGES = 32

_CZI = b"ZISRAWFI"
# What OpenSlide says of sound files, as against those that are damaged.
_VARIANT = re.compile(
    "unsupported|not supported|unrecognized|bad direction|find main image", re.IGNORECASE
)


def slide_pyramid(path: Path) -> Pyramid:
    """Opens a file that is in a scanner's format or is a tiled TIFF."""
    head, vendor = signature(path), OpenSlide.detect_format(path)
    if head.startswith(TIFF_SIGNATURES) and vendor in ("generic-tiff", "aperio", None):
        return _tiff_pyramid(path, is_known=vendor is not None)
    if head == _CZI:
        return Pyramid(_czi_tiles(path))
    if is_dicom(path):
        return Pyramid(_dicom_tiles(path))
    if vendor is None:
        raise TfbachError(_why_unknown(path))
    # Other scanners' TIFFs have layouts, such as overlapping tiles, that tifffile would misread.
    try:
        return Pyramid(OpenSlideTiles(path))
    except OpenSlideError as error:
        if _VARIANT.search(str(error)):
            raise unsupported(f"a variant of the {vendor} format ({error})") from error
        raise


def _why_unknown(path: Path) -> str:
    if path.suffix.lower() == ".mrxs":
        return (
            f"It is only the overview of a MIRAX slide. Put the folder {path.stem}, which holds "
            "Slidedat.ini and the pixels, beside it."
        )
    return "It is not a slide that OpenSlide knows. Save it as a tiled, pyramidal TIFF."


def _tiff_pyramid(path: Path, *, is_known: bool) -> Pyramid:
    with suppress(OpenSlideError), open_tiff(path) as tiff:
        if is_known and _suits_openslide(tiff):
            page = tiff.pages.first
            known = OpenSlideTiles(path, (page.tilelength, page.tilewidth))
            tiles = _direct(path, known) if page.compression == COMPRESSION.JPEG else known
            tiles.mpp = tiff_mpp(tiff, page) or known.mpp
            # OpenSlide paints each gap in a coarse level from finer ones, which can take minutes.
            stored = np.reshape(page.databytecounts, (-1, *tile_grid(page)))[0] > 0
            return Pyramid(tiles, None if stored.all() else stored)
    return Pyramid(TiffTiles(path))


def _direct(path: Path, known: OpenSlideTiles) -> Tiles:
    """Returns tifffile's reader if it finds OpenSlide's levels. It is three times as quick."""
    with suppress(TfbachError, ValueError):
        direct = TiffTiles(path)
        if [level.size for level in direct.levels] == [level.size for level in known.levels]:
            return direct
        direct.close()
    return known


def _suits_openslide(tiff: TiffFile) -> bool:
    """Tells whether OpenSlide reads a TIFF rightly.

    It misses the levels and channels of OME and ImageJ files, reads only 8 bits well, takes the
    first page for the scan, and applies an orientation tag to each tile by itself.
    """
    first = tiff.pages.first
    if first.description.rstrip().endswith("OME>") or first.subifds or first.bitspersample != 8:
        return False
    pages = [page.aspage() for page in tiff.pages[:MOST_PAGES]]
    return first.samplesperpixel >= 3 and all(
        page.size <= first.size and page.tags.valueof("Orientation", 1) == 1
        for page in pages
        if page.is_tiled
    )


def _dicom_tiles(path: Path) -> Tiles:
    with suppress(OpenSlideError):
        return OpenSlideTiles(path)
    from tfbach.imaging.formats.dicom_tiles import DicomTiles

    return DicomTiles(path)


def _czi_tiles(path: Path) -> Tiles:
    has_extra = importlib.util.find_spec("pylibCZIrw") is not None
    try:
        tiles = OpenSlideTiles(path)
    except OpenSlideError as error:
        if not (has_extra or _VARIANT.search(str(error))):
            raise
        variant = str(error)
    else:
        # OpenSlide keeps the high byte of each 16-bit sample, however few bits are used.
        bits = int(tiles.properties.get("zeiss.Information.Image.ComponentBitCount", 8))
        if not 8 < bits < 16:
            return tiles
        variant = f"{bits} bits in each sample"
    if not has_extra:
        raise TfbachError(
            f"It is a variant of CZI that is not supported without the czi extra ({variant}). "
            f"Run `pip install 'tfbach[czi]'`. Or: {CONVERT}"
        )
    from tfbach.imaging.formats.czi_tiles import CziTiles

    return CziTiles(path)
