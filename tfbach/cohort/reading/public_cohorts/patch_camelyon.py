"""PatchCamelyon: tiles of 96 pixels from CAMELYON16's slides (Veeling et al., 2018).

The authors publish three files for each part: `camelyonpatch_level_2_split_train_x.h5` has the
tiles, `..._y.h5` their labels and `..._meta.csv` their slides.

Kaggle's form has `train/<hash>.tif` with `train_labels.csv`, and unlabelled tiles in `test/`. The
slide of each tile is in a table that is shared apart from the download, `patch_id_wsi_full.csv`.
"""

import hashlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from tfbach.cohort.file_identity import file_digest, file_stamp
from tfbach.cohort.kinds.stack import StackedSample
from tfbach.cohort.reading.entries import Entry, Findings
from tfbach.cohort.reading.layouts.vocabulary import part_named
from tfbach.cohort.reading.public_cohorts.layout import Facts, Layout, read_columns, table_near
from tfbach.cohort.sample import Sample
from tfbach.errors import TfbachError
from tfbach.imaging.read_errors import decoding

# Four times the 0.243 µm of the slides.
_MPP = 0.972
_STACKS = "camelyonpatch_level_2_split_*_x.h5"
_LABELS = "train_labels.csv"
_SLIDES = "patch_id_wsi*.csv"


def _facts(entries: Sequence[Entry], findings: Findings) -> dict[str, Facts]:
    tiles = [entry for entry in entries if _is_tile(entry.path)]
    table = _label_table(tiles[0].path) if tiles else None
    # A manifest that gives labels and patients needs no table.
    if not table or all(tile.label and tile.patient for tile in tiles):
        return {tile.id: Facts(mpp=_MPP) for tile in tiles if table}
    labels = dict(read_columns(table, "id", "label"))
    slides: dict[str, str] = {}
    if listed := table_near(table, _SLIDES, levels=1):
        slides = dict(read_columns(listed, "id", "wsi"))
    elif not any(entry.patient for entry in tiles):
        findings.note(
            table,
            "names no slides, so tiles of one slide will be in both the training and test data. "
            "This leakage overstates accuracy. Put a table patch_id_wsi.csv with the columns id "
            "and wsi beside it, or use PatchCamelyon's own HDF5 files.",
        )
    return {e.id: Facts(slides.get(e.path.stem), _MPP, labels.get(e.path.stem)) for e in tiles}


def _is_tile(path: Path) -> bool:
    stem = path.stem
    hashed = len(stem) >= 8 and not stem.strip("0123456789abcdef")
    return hashed and (len(stem) == 40 or path.suffix == ".tif")


def _label_table(tile: Path) -> Path | None:
    """Returns Kaggle's label table for a tile in `train` or `test`."""
    return table_near(tile, _LABELS, levels=2) if tile.parent.name in ("train", "test") else None


def _spare(root: Path, pictures: Mapping[str, Path], predicting: bool) -> dict[str, str]:
    tests = [n for n, path in pictures.items() if "test/" in n and _is_tile(path)]
    if predicting or not tests or not _label_table(pictures[tests[0]]):
        return {}
    return dict.fromkeys(tests, "tiles of Kaggle's test set, which have no labels")


def _stored(source: Path, findings: Findings) -> list[Sample]:
    """Returns the tiles of the authors' HDF5 files, in a folder or given one by one."""
    if os.path.isdir(source):  # noqa: PTH112, as this one never raises
        root, found = source, sorted([*source.glob(f"{_STACKS}*"), *source.glob(f"*/{_STACKS}*")])
    else:
        root, found = source.parent, [source] if source.match(f"{_STACKS}*") else []
    for packed in (path for path in found if path.suffix == ".gz"):
        if not packed.with_suffix("").exists() or packed == source:
            raise TfbachError(
                f"{packed}: is still compressed. Unpack PatchCamelyon's files with `gunzip *.gz`."
            )
    stacks = [path for path in found if path.suffix == ".h5"]
    tiles = [
        t for path in stacks for t in _tiles(path, path.relative_to(root).as_posix(), findings)
    ]
    if {tile.part for tile in tiles} == {"train"}:  # One part alone is no split.
        return [replace(tile, part=None) for tile in tiles]
    return tiles


def _tiles(path: Path, name: str, findings: Findings) -> list[Sample]:
    import h5py

    with decoding(path), h5py.File(path, "r") as file:
        shape, kind = file["x"].shape, file["x"].dtype
        if len(shape) != 4 or shape[3] != 3 or kind != "uint8":
            raise TfbachError(f"holds {kind} of shape {shape}, not RGB tiles. Download it again.")
        stamp, digest = file_stamp([path]), file_digest([path])
    prefix = path.name.removesuffix("_x.h5")
    labels = _stack_labels(path.with_name(f"{prefix}_y.h5"), findings)
    slides = _stack_slides(path.with_name(f"{prefix}_meta.csv"), findings)
    for what, values in (("labels", labels), ("slides", slides)):
        if values is not None and len(values) != shape[0]:
            raise TfbachError(
                f"{path}: has {shape[0]:,} tiles, and there are {len(values):,} {what} for it. "
                "Download its three files again."
            )
    part, absolute = part_named(prefix.rpartition("_")[2]), path.absolute()
    return [
        StackedSample(
            id=f"{name}#{index}",
            path=absolute,
            digest=hashlib.sha256(f"{digest} {index}".encode()).hexdigest(),
            size=shape[1:3],
            mpp=_MPP,
            label=labels[index] if labels else None,
            patient=slides[index] if slides else None,
            part=part,
            stamp=stamp,
            dataset="x",
            index=index,
            file_digest=digest,
        )
        for index in range(shape[0])
    ]


def _stack_labels(path: Path, findings: Findings) -> list[str] | None:
    import h5py

    if not path.exists():
        findings.note(path, "is missing, so its tiles have no labels. Download and unpack it.")
        return None
    with decoding(path), h5py.File(path, "r") as file:
        return [str(int(label)) for label in file["y"][()].ravel()]


def _stack_slides(path: Path, findings: Findings) -> list[str] | None:
    if not path.exists():
        findings.note(path, "is missing, so the slides of its tiles are unknown. Download it.")
        return None
    return [slide for (slide,) in read_columns(path, "wsi")]


LAYOUT = Layout(
    "PatchCamelyon", "the slides in PatchCamelyon's tables", _facts, _spare, stored=_stored
)
