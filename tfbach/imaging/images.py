"""Plain TIFF, PNG, JPEG, JPEG 2000 and BMP images, told apart by content.

The orientation tags of EXIF and TIFF are ignored: pixels are read as they are stored.
"""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
from PIL.BmpImagePlugin import BmpImageFile
from PIL.ImageFile import ImageFile
from PIL.Jpeg2KImagePlugin import Jpeg2KImageFile
from PIL.JpegImagePlugin import JpegImageFile
from PIL.PngImagePlugin import PngImageFile
from tifffile import COMPRESSION, TiffFile

from tfbach.errors import TfbachError
from tfbach.imaging.colour import to_rgb
from tfbach.imaging.formats.jpeg import check_jpeg, strict_rgb
from tfbach.imaging.formats.tiffs import TIFF_SIGNATURES, Scan, main_scan, open_tiff, page_size
from tfbach.imaging.read_errors import decoding, refuse_closed_format, signature
from tfbach.imaging.resolution import MICRONS_PER_INCH, mpp_from_density
from tfbach.imaging.shapes import Size

MAX_PIXELS = 150_000_000
IMAGE_SUFFIXES = frozenset(
    {".tif", ".tiff", ".png", ".jpg", ".jpeg", ".bmp", ".jp2", ".j2k", ".j2c", ".jpf", ".jpx"}
)

_CODESTREAM = b"\xff\x4f\xff\x51"  # Starts the pixels of a JPEG 2000 file.
_CODESTREAM_DEPTH = 42  # From there to the byte that holds the number of bits, less one.
_PICTURES: dict[bytes, type[ImageFile]] = {
    b"\x89PNG": PngImageFile,
    b"\xff\xd8\xff": JpegImageFile,
    b"BM": BmpImageFile,
    b"\0\0\0\x0cjP  ": Jpeg2KImageFile,
    _CODESTREAM: Jpeg2KImageFile,
}
# What Pillow says of sound files, such as a 12-bit JPEG, as against those that are damaged.
_VARIANT = re.compile("cannot handle|unsupported", re.IGNORECASE)


@dataclass(frozen=True)
class ImageInfo:
    """What an image's header says.

    Attributes:
        size: Height and width.
        mpp: The pixel size in µm, or None if it is missing, impossible or meant for a printer.
    """

    size: Size
    mpp: float | None


def probe_image(path: str | Path) -> ImageInfo:
    """Reads an image's header, and refuses what the header shows to be unusable."""
    with decoding(Path(path)):
        return image_header(Path(path))


def read_image(path: str | Path) -> np.ndarray:
    """Returns an image as height × width × 3 bytes of RGB."""
    with decoding(Path(path)):
        return decode_image(Path(path))


def image_header(path: Path) -> ImageInfo:
    """Does the work of `probe_image`, for a caller that names the file in errors itself."""
    if (head := _signature(path)).startswith(TIFF_SIGNATURES):
        with open_tiff(path) as tiff:
            scan = _checked_scan(tiff)
            return ImageInfo(page_size(scan.page), scan.mpp)
    with _open_picture(path, head) as picture:
        mpp = mpp_from_density(picture.info.get("dpi", (0, 0)), MICRONS_PER_INCH)
        return ImageInfo((picture.height, picture.width), mpp)


def decode_image(path: Path) -> np.ndarray:
    """Does the work of `read_image`, for a caller that names the file in errors itself."""
    if (head := _signature(path)).startswith(TIFF_SIGNATURES):
        return _read_tiff(path)
    with _open_picture(path, head) as picture:
        # Pillow would cut 16-bit colour down to its high byte.
        if picture.format == "PNG":
            return to_rgb(imagecodecs.png_decode(path.read_bytes()))
        if picture.format == "JPEG2000" and picture.mode != "CMYK":
            return _read_jpeg_2000(path.read_bytes())
        # This is four times as quick as Pillow. Every JPEG goes through it, to find any damage.
        pixels = strict_rgb(path.read_bytes()) if picture.format == "JPEG" else None
        if pixels is not None and picture.mode != "CMYK":
            return pixels
        return to_rgb(np.array(picture.convert("RGBA" if picture.mode == "RGBA" else "RGB")))


def _signature(path: Path) -> bytes:
    head = signature(path)
    refuse_closed_format(path)
    return head


def _open_picture(path: Path, head: bytes) -> ImageFile:
    kind = next((kind for start, kind in _PICTURES.items() if head.startswith(start)), None)
    if kind is None:
        raise TfbachError(
            "It is not a TIFF, PNG, JPEG, JPEG 2000 or BMP image. Save it as one of those."
        )
    try:
        picture = kind(path)  # Image.open would apply Pillow's global limit on pixels.
    except (SyntaxError, OSError) as error:
        if _VARIANT.search(str(error)):
            raise TfbachError(
                f"It is a variant of {kind.format} that is not supported ({error}). Save it as "
                "TIFF or PNG."
            ) from error
        raise
    try:
        _check_size(picture.height, picture.width)
    except TfbachError:
        picture.close()
        raise
    return picture


def _check_size(height: int, width: int) -> None:
    if height * width > MAX_PIXELS:
        raise TfbachError(
            f"It has {width:,} × {height:,} pixels, and a plain image may have {MAX_PIXELS:,}. "
            "Crop it, or save it as a tiled, pyramidal TIFF, which is read as a slide."
        )


def _read_jpeg_2000(data: bytes) -> np.ndarray:
    pixels = imagecodecs.jpeg2k_decode(data)
    bits = data[data.index(_CODESTREAM) + _CODESTREAM_DEPTH] + 1
    return to_rgb(pixels, 2**bits - 1 if 8 < bits < 16 else None)


def _checked_scan(tiff: TiffFile) -> Scan:
    scan = main_scan(tiff)
    page = scan.page
    _check_size(*page_size(page))
    if page.tiledepth * page.tilelength * page.tilewidth > MAX_PIXELS:
        raise ValueError(f"its tiles have more than {MAX_PIXELS:,} pixels")
    if np.add(page.dataoffsets, page.databytecounts).max() > tiff.filehandle.size:
        raise ValueError("its pixels run past the end of the file")
    return scan


def _read_tiff(path: Path) -> np.ndarray:
    with open_tiff(path) as tiff:
        scan = _checked_scan(tiff)
        page = scan.page
        if page.compression == COMPRESSION.JPEG:
            _check_jpeg_segments(tiff, scan.series)
        planes = scan.series.asarray(maxworkers=1).reshape(-1, *page_size(page), page.shaped[-1])
        samples = planes[0] if len(planes) == 1 else np.dstack(list(planes))
        return scan.rgb(samples, page, scan.white([samples]))


def _check_jpeg_segments(tiff: TiffFile, pages: Any) -> None:
    for page in pages:
        for offset, length in zip(page.dataoffsets, page.databytecounts, strict=True):
            tiff.filehandle.seek(offset)
            if offset and length:
                check_jpeg(tiff.filehandle.read(length), page.jpegtables)
