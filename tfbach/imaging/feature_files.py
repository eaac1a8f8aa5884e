"""HDF5 files with the features of one slide's patches, as TRIDENT, CLAM and STAMP write them.

| Tool | Data sets | Unit of `coords` | Names its extractor in |
|---|---|---|---|
| TRIDENT | `features`, `coords` | Level-0 pixels | The attribute `encoder` of `features` |
| CLAM | `features`, `coords` | Level-0 pixels | Nothing |
| STAMP | `feats`, `coords` | µm | The file's attribute `extractor` |
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tfbach.errors import TfbachError
from tfbach.imaging.read_errors import decoding

FEATURE_SUFFIXES = frozenset({".h5", ".hdf5"})
MOST_PATCHES = 2_000_000
MOST_WIDTH = 16_384
MOST_VALUES = 2**30

# TensorFlow takes an array without copying it if its address is a multiple of this.
_ALIGNMENT = 64
_NAMES = ("features", "feats")
# A magnification of 20× stands for pixels of 0.5 µm.
MICRONS_AT_1X = 10


class FeatureSource(NamedTuple):
    """What made some features. Features can be mixed only if this is the same.

    Attributes:
        width: Features for each patch.
        extractor: The model and any stated side of a patch, as in `uni_v1 at 128 µm`.
    """

    width: int
    extractor: str | None = None

    def __str__(self) -> str:
        return f"{self.width:,} features" + (
            f" ({self.extractor.strip()})" if self.extractor else ""
        )

    def matches(self, other: "FeatureSource") -> bool:
        """Tells whether the widths are equal, and so is all that both state of their extractor."""
        named = [(each.extractor or "").casefold().partition(" at ")[::2] for each in (self, other)]
        differ = any(a and b and a != b for a, b in zip(*named, strict=True))
        return self.width == other.width and not differ


class FeatureHeader(NamedTuple):
    """All that a feature file holds but the features.

    Attributes:
        corners: Each patch's x and y, or None if the file has no `coords`.
    """

    patches: int
    source: FeatureSource
    corners: np.ndarray | None


def has_feature_suffix(path: Path) -> bool:
    """Tells whether a file is named as an HDF5 file."""
    return path.suffix.lower() in FEATURE_SUFFIXES


def is_feature_file(path: Path) -> bool:
    """Tells a feature file, sound or damaged, from other files, such as CLAM's of `coords` only."""
    if not has_feature_suffix(path):
        return False
    with suppress(TfbachError), _opened(path) as file:
        return any(name in file for name in _NAMES)
    return True


def feature_shape(path: Path) -> tuple[int, int]:
    """Returns the numbers of patches and of features for each."""
    with _opened(path) as file:
        return _shape(_features(file))


def read_header(path: Path) -> FeatureHeader:
    """Reads and checks a file's attributes and coordinates."""
    with _opened(path) as file:
        features, corners = _features(file), None
        count, width = _shape(features)
        facts = _attributes(file) | _attributes(features)
        if "coords" in file:
            coords = _numbers(file, "coords")
            if coords.shape[-2:] == (count, 2) and coords.size == 2 * count:
                corners = coords[()].reshape(count, 2)
            elif count > 1:  # One embedding for a slide is stored with all its patches' coords.
                raise TfbachError(
                    f"has {count:,} rows of features and coords of shape {coords.shape}, where "
                    f"({count}, 2) is expected. Extract its features again."
                )
            if corners is not None and not (np.abs(corners) < 1e9).all():
                raise TfbachError("has coords that are no places on a slide. Extract them again.")
            facts = _attributes(coords) | facts
        return FeatureHeader(count, FeatureSource(width, _extractor(facts)), corners)


class FeatureReader:
    """Reads one file's features again and again, as training does in every epoch.

    TRIDENT and CLAM store each row as a chunk of its own, which HDF5 reads five times as slowly as
    plain bytes. So it is asked once where the rows lie, and they are then read directly.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        with _opened(path) as file:
            features = _features(file)
            self._shape, self._dtype = _shape(features), features.dtype
            self._extents = None if file.userblock_size else _extents(features)

    def read(self) -> np.ndarray:
        """Returns the features as float32, with a row for each patch."""
        if self._extents is None:
            with _opened(self._path) as file:
                return _features(file)[()].astype(np.float32, copy=False).reshape(self._shape)
        size = prod(self._shape) * self._dtype.itemsize
        spare = np.empty(size + _ALIGNMENT, np.uint8)
        data = rest = spare[-spare.ctypes.data % _ALIGNMENT :][:size]
        with decoding(self._path), self._path.open("rb") as file:
            for offset, length in self._extents.tolist():
                file.seek(offset)
                rest = rest[file.readinto(rest[:length].data) :]
            if len(rest):
                raise ValueError("its features run past its end")
        return data.view(self._dtype).astype(np.float32, copy=False).reshape(self._shape)


def read_features(path: Path) -> np.ndarray:
    """Returns a file's features as float32, with a row for each patch."""
    return FeatureReader(path).read()


def _extents(data: Any) -> np.ndarray | None:
    """Returns the offset and length of each run of an array's bytes, if they are stored plainly."""
    if data.id.get_create_plist().get_nfilters() or data.id.get_storage_size() < data.nbytes:
        return None
    if not data.chunks:
        return np.array([[offset, data.nbytes]]) if (offset := data.id.get_offset()) else None
    if data.chunks[1:] != data.shape[1:]:
        return None
    chunks: list[tuple[int, int]] = []
    data.id.chunk_iter(lambda chunk: chunks.append((chunk.chunk_offset[0], chunk.byte_offset)))
    offsets = np.array([offset for _, offset in sorted(chunks)])
    size = prod(data.chunks) * data.dtype.itemsize
    starts = np.flatnonzero(np.diff(offsets, prepend=-size - 1) != size)
    return np.column_stack([offsets[starts], size * np.diff(starts, append=len(offsets))])


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    import h5py

    fault, remedy = "is not a readable HDF5 file", "Copy it again, or extract its features again."
    # With no lock, since network file systems often have none, and the file is only read.
    with decoding(path, fault, remedy), h5py.File(path, "r", locking=False) as file:
        yield file


def _features(file: Any) -> Any:
    if name := next((name for name in _NAMES if name in file), None):
        return _numbers(file, name)
    found = "only coordinates" if "coords" in file else "no data set named features or feats"
    raise TfbachError(
        f"has {found}. Give a file of one slide's features, such as those in TRIDENT's "
        "features_* folder or in CLAM's h5_files."
    )


def _numbers(file: Any, name: str) -> Any:
    """Returns a data set of numbers. They must lie in the file, whose hash stands for them."""
    import h5py

    data = file[name] if isinstance(file.get(name, getlink=True), h5py.HardLink) else None
    if not isinstance(data, h5py.Dataset) or data.external or data.is_virtual:
        raise TfbachError(f"does not itself hold the array {name}. Save the array in the file.")
    if data.dtype.kind not in "fiu":
        raise TfbachError(f"has {name} of type {data.dtype}. Save them as numbers.")
    return data


def _attributes(owner: Any) -> dict[str, Any]:
    """Returns the attributes that are text or numbers. HDF5 crashes on others that are damaged."""
    import h5py

    types = {name: owner.attrs.get_id(name).dtype for name in owner.attrs}
    plain = (
        name for name, kind in types.items() if kind.kind in "fiu" or h5py.check_string_dtype(kind)
    )
    return {name: owner.attrs[name] for name in plain}


def _shape(features: Any) -> tuple[int, int]:
    count, width = (1, 1, *(features.shape or ()))[-2:]
    if not features.shape or not 0 < count * width == features.size:
        raise TfbachError(
            f"has features of shape {features.shape}, where (patches, width) with at least one "
            "patch is expected. Extract them again, or leave the slide out."
        )
    if count > MOST_PATCHES or width > MOST_WIDTH or count * width > MOST_VALUES:
        raise TfbachError(
            f"has {count:,} patches of {width:,} features. A file may have {MOST_PATCHES:,} "
            f"patches, {MOST_WIDTH:,} features for each, and {MOST_VALUES:,} values in all. "
            "Extract larger patches."
        )
    return count, width


def _extractor(facts: Mapping[str, Any]) -> str | None:
    def text(name: str) -> str:
        value = facts.get(name, "")
        return (value.decode(errors="replace") if isinstance(value, bytes) else str(value))[-200:]

    # Some releases of STAMP add a hash of their code, and early TRIDENT names only its folder.
    folder = re.search(r"features_([\w.-]+)/?$", text("savetodir"))
    name = re.sub(r"-[0-9a-f]{8}$", "", text("extractor")) or text("encoder")
    name = (name if name != "None" else "") or (folder[1] if folder else "")
    microns = facts.get("tile_size_um", facts.get("tile_size") if text("unit") == "um" else None)
    if microns is None and facts.get("target_magnification") and "patch_size" in facts:
        microns = float(facts["patch_size"]) * MICRONS_AT_1X / float(facts["target_magnification"])
    return (name + (f" at {float(microns):.0f} µm" if microns else "")) or None
