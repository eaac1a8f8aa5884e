"""The feature cache: a file for each sample and view, named by all that decides its content."""

import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from io import BufferedReader, FileIO
from pathlib import Path
from typing import Self

import numpy as np

from tfbach.cohort.sample import Sample
from tfbach.errors import TfbachError
from tfbach.extraction.views import View
from tfbach.files import aside, cache_folder, digest_of

# Raise this after any change to decoding, warping, tiling or resizing that changes features.
PREPROCESSING_VERSION = 2

_DTYPE = np.dtype("<f4")
_CHECKSUM_BYTES = 4
_BLOCK_BYTES = 2**20
_INTACT = 0x2144DF1C  # The CRC-32 of any bytes that end in their own CRC-32.


def features_folder() -> Path:
    """Returns the part of the cache that holds features."""
    return cache_folder() / "features"


@dataclass(frozen=True, eq=False, slots=True)
class CacheFile:
    """One view's features of a span of patches: a float32 row for each, and then their CRC-32.

    A cohort of tiles has one for each tile, so it holds little, and reads without `pathlib`.
    """

    folder: Path
    key: str
    span: range
    width: int

    @classmethod
    def all_of(cls, sample: Sample, view: View, folder: Path) -> list[Self]:
        """Returns the files of a sample's features, which may not have been written yet."""
        tiling, files = view.tiling, []
        cut = [sample.zoom(tiling.scale), tiling.patch, tiling.downsample]
        for span, content in sample.pieces(tiling):
            key = digest_of([PREPROCESSING_VERSION, content, cut, view.key])
            files.append(cls(folder, key, span, view.engine.width))
        return files

    def __len__(self) -> int:
        return len(self.span)

    def __fspath__(self) -> str:
        return f"{self.folder}/{self.key[:2]}/{self.key[2:]}.f32"

    def is_intact(self) -> bool:
        """Tells whether the file is there, whole and undamaged."""
        checksum, expected = 0, self._bytes() + _CHECKSUM_BYTES
        try:
            with FileIO(self) as file:
                for block in iter(partial(file.read, min(expected, _BLOCK_BYTES)), b""):
                    checksum = zlib.crc32(block, checksum)
                return checksum == _INTACT and file.tell() == expected
        except OSError:
            return False

    @contextmanager
    def writer(self) -> Iterator[Callable[[np.ndarray], None]]:
        """Yields a function that takes features as they come. The file appears at the end."""
        checksum = 0

        def write(features: np.ndarray) -> None:
            nonlocal checksum
            data = features.astype(_DTYPE, copy=False).tobytes()
            checksum = zlib.crc32(data, checksum)
            file.write(data)

        with aside(Path(self)) as partial_file, partial_file.open("wb") as file:
            yield write
            file.write(checksum.to_bytes(_CHECKSUM_BYTES, "little"))

    def read(self, indices: np.ndarray | None = None) -> np.ndarray:
        """Returns a row of features for each of these patches, or for all."""
        shape = len(self), self.width
        try:
            if indices is not None and self._bytes() > _BLOCK_BYTES:
                return np.asarray(np.memmap(Path(self), _DTYPE, "r", shape=shape)[indices])
            features = np.empty(shape, _DTYPE)
            with BufferedReader(FileIO(self)) as file:
                if file.readinto(features.data) < features.nbytes:
                    raise ValueError("The file is cut short.")
        except (OSError, ValueError) as error:
            raise TfbachError(
                f"{Path(self)}: these cached features were removed or damaged while in use. Give "
                "the same command again, which encodes them again and keeps its finished work."
            ) from error
        return features if indices is None else features[indices]

    def _bytes(self) -> int:
        return len(self.span) * self.width * _DTYPE.itemsize
