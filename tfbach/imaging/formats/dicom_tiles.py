"""DICOM slides in the encodings that OpenSlide refuses, such as JPEG-LS and YBR_FULL."""

import functools
from collections.abc import Callable, Mapping
from pathlib import Path

import imagecodecs
import numpy as np
import pydicom
from pydicom import encaps, uid
from pydicom.pixels import convert_color_space

from tfbach.imaging.colour import to_rgb
from tfbach.imaging.depth import white_level
from tfbach.imaging.formats.dicom_series import dicom_instance, series_files
from tfbach.imaging.formats.jpeg import check_jpeg
from tfbach.imaging.pyramids import Level, sampled_tiles
from tfbach.imaging.read_errors import unsupported
from tfbach.imaging.resolution import stated_mpp

_RAW = (uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian)
_JPEG = (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit)
_JPEG_XL = ("1.2.840.10008.1.2.4.110", "1.2.840.10008.1.2.4.112")
_DECODERS: dict[str, Callable[..., np.ndarray]] = {
    **dict.fromkeys(_JPEG, imagecodecs.jpeg8_decode),
    **dict.fromkeys(uid.JPEGLSTransferSyntaxes, imagecodecs.jpegls_decode),
    **dict.fromkeys(uid.JPEG2000TransferSyntaxes, imagecodecs.jpeg2k_decode),
    **dict.fromkeys(_JPEG_XL, imagecodecs.jpegxl_decode),
}
# The decoders of JPEG 2000 and JPEG XL undo the last three themselves.
_COLOUR_MODELS = ("RGB", "YBR_FULL", "YBR_ICT", "YBR_RCT", "XYB")
_ITEM_HEADER = 8  # Bytes of tag and length before each compressed frame.


class DicomTiles:
    """`Tiles` from the files of a series, parsed by pydicom and decoded by imagecodecs."""

    origin = (0, 0)
    properties: Mapping[str, str] = {}

    def __init__(self, path: Path) -> None:
        widths = {file: dicom_instance(file) for file in series_files(path)}
        files = [_File(file) for file, instance in widths.items() if instance and instance.width]
        if not files:
            kind = pydicom.dcmread(path, stop_before_pixels=True).SOPClassUID
            if kind == uid.VLWholeSlideMicroscopyImageStorage and widths[path] is None:
                raise ValueError("its header is incomplete")
            raise unsupported("DICOM that holds no whole-slide scan")
        sizes = sorted({file.size for file in files}, reverse=True)
        # A large level may be split over several files.
        self._files = [[file for file in files if file.size == size] for size in sizes]
        if any(len({file.source for file in level}) > 1 for level in self._files):
            raise unsupported("DICOM with several focal planes or channels")
        self.levels = [
            Level(size, level[0].tile, float(np.divide(sizes[0], size).mean()))
            for size, level in zip(sizes, self._files, strict=True)
        ]
        groups = self._files[0][0].header.get("SharedFunctionalGroupsSequence") or [{}]
        measures = groups[0].get("PixelMeasuresSequence") or [{}]
        down, across = measures[0].get("PixelSpacing") or (0, 0)
        self.mpp = stated_mpp(across * 1000, down * 1000)

    def decode(self, level: int, row: int, col: int) -> np.ndarray | None:
        """Returns a tile as RGB, or None if the series leaves it out."""
        samples = self._samples(level, row, col)
        return None if samples is None else to_rgb(samples, self._white)

    def close(self) -> None:
        """Does nothing, since each read opens and closes its file."""

    @functools.cached_property
    def _white(self) -> int:
        bits = self._files[0][0].header.BitsStored
        return 255 if bits == 8 else white_level(sampled_tiles(self.levels, self._samples), bits)

    def _samples(self, level: int, row: int, col: int) -> np.ndarray | None:
        for file in self._files[level]:
            if (index := file.frame_at(row, col)) is not None:
                return file.frame(index)
        return None


class _File:
    """One file of a level. DICOM calls its tiles frames."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with path.open("rb") as file:
            self.header = header = pydicom.dcmread(file, stop_before_pixels=True)
            self._syntax = header.file_meta.TransferSyntaxUID
            self._check_encoding()
            self._start = file.tell() + (8 if self._syntax.is_implicit_VR else 12)
        self.size = int(header.TotalPixelMatrixRows), int(header.TotalPixelMatrixColumns)
        self.tile = int(header.Rows), int(header.Columns)
        self.source = header.get("SOPInstanceUIDOfConcatenationSource") or header.SOPInstanceUID
        self._count = int(header.get("NumberOfFrames", 1))
        self._sparse = self._stated_places()

    def frame_at(self, row: int, col: int) -> int | None:
        """Returns the number of the frame at a place of the level, if this file holds it."""
        if self._sparse:
            return self._sparse.get((row, col))
        cols = -(-self.size[1] // self.tile[1])
        index = row * cols + col - int(self.header.get("ConcatenationFrameOffsetNumber", 0))
        return index if 0 <= index < self._count else None

    def frame(self, index: int) -> np.ndarray:
        """Returns a frame as RGB samples of 8 or 16 bits."""
        model = self.header.PhotometricInterpretation
        if self._syntax in _RAW:
            samples = self._raw_frame(index)
        elif self._syntax in _JPEG:
            stored = "RGB" if model == "RGB" else "YCbCr"
            check_jpeg(data := self._compressed_frame(index))
            return _DECODERS[self._syntax](data, colorspace=stored, outcolorspace="RGB")
        else:
            samples = _DECODERS[self._syntax](self._compressed_frame(index))
        return convert_color_space(samples, "YBR_FULL", "RGB") if model == "YBR_FULL" else samples

    def _check_encoding(self) -> None:
        header, model = self.header, self.header.PhotometricInterpretation
        if self._syntax not in (*_RAW, *_DECODERS):
            raise unsupported(f"DICOM in {self._syntax.name}")
        is_known = model in _COLOUR_MODELS or (model == "YBR_FULL_422" and self._syntax in _JPEG)
        if not is_known or header.BitsAllocated not in ((8,) if model == "YBR_FULL" else (8, 16)):
            raise unsupported(f"DICOM with {header.BitsAllocated}-bit {model} pixels")
        if header.get("TotalPixelMatrixFocalPlanes", 1) * header.get("NumberOfOpticalPaths", 1) > 1:
            raise unsupported("DICOM with several focal planes or channels")

    def _stated_places(self) -> dict[tuple[int, int], int]:
        """Maps each row and column to its frame, unless the frames simply run row by row."""
        if self.header.get("DimensionOrganizationType") == "TILED_FULL":
            return {}
        places = {}
        for index, group in enumerate(self.header.get("PerFrameFunctionalGroupsSequence", [])):
            place = group.PlanePositionSlideSequence[0]
            row, below = divmod(place.RowPositionInTotalImagePixelMatrix - 1, self.tile[0])
            col, beside = divmod(place.ColumnPositionInTotalImagePixelMatrix - 1, self.tile[1])
            if below or beside or (row, col) in places:
                raise unsupported("DICOM with tiles that overlap")
            places[row, col] = index
        return places

    def _raw_frame(self, index: int) -> np.ndarray:
        width, count = self.header.BitsAllocated // 8, 3 * self.tile[0] * self.tile[1]
        offset = self._start + index * count * width
        samples = np.fromfile(self._path, f"<u{width}", count, offset=offset)
        if self.header.get("PlanarConfiguration"):
            return np.dstack(list(samples.reshape(3, *self.tile)))
        return samples.reshape(*self.tile, 3)

    def _compressed_frame(self, index: int) -> bytes:
        with self._path.open("rb") as file:
            file.seek(self._offsets[index])
            length = int.from_bytes(file.read(_ITEM_HEADER)[4:], "little")
            data = file.read(length)
        if len(data) < length:
            raise ValueError("a tile runs past the end of the file")
        return data

    @functools.cached_property
    def _offsets(self) -> list[int]:
        with self._path.open("rb") as file:
            file.seek(self._start)
            encaps.parse_basic_offsets(file)
            count, offsets = encaps.parse_fragments(file)
        if count > self._count:
            raise unsupported("DICOM with tiles in several fragments")
        if count < self._count:
            raise ValueError(f"it holds {count:,} of its {self._count:,} tiles")
        return offsets
