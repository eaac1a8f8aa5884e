"""Manifests: one row a file, as spreadsheets save them and people type them."""

from __future__ import annotations

import os
import re
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from tfbach.cohort.labels import plain_number
from tfbach.cohort.names import folded, gathered
from tfbach.cohort.reading.entries import Entry, Findings, part_named
from tfbach.cohort.reading.public_cohorts import bach
from tfbach.cohort.reading.tables.cells import is_file_name, is_missing
from tfbach.cohort.reading.tables.columns import Column, Columns
from tfbach.cohort.reading.tables.file_search import FileSearch, with_files_found
from tfbach.cohort.reading.tables.headings import STANDARD_NAMES, plain_name
from tfbach.cohort.reading.tables.sheets import Row, read_rows
from tfbach.cohort.reading.tables.values import with_checked_labels, with_checked_patients
from tfbach.cohort.reading.tables.workbooks import UNSAVED
from tfbach.errors import TfbachError, wrong_call
from tfbach.imaging.shapes import MPP_RANGE, plausible_mpp
from tfbach.phrases import counted, some

if TYPE_CHECKING:
    from tfbach.config import Settings

MANIFEST_SUFFIXES = frozenset({".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".xls", ".ods"})

_FORMULA_ERRORS = frozenset({"#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!"})
_HEADINGS_SHOWN = 200
_CAMELYON16_SLIDE = re.compile(r"(test|tumor|normal)_\d{3}(\.tif)?", re.IGNORECASE)


def list_manifest(
    path: Path, settings: Settings, findings: Findings, *, predicting: bool = False
) -> list[Entry]:
    """Returns an entry for each usable row.

    Args:
        path: The manifest.
        settings: Gives `patient_column`, `label_column`, `label_map` and `split`.
        findings: Gets what is wrong with single rows, and which columns were not used.
        predicting: Whether the files are only to be classified. Then the split is not read, and
            doubts about the labels or the patients stop nothing.

    Raises:
        TfbachError: If the file as a whole is no manifest.
    """
    rows = read_rows(path, findings)
    if not rows:
        raise TfbachError(f"{path}: is empty. A manifest needs the header path,label and rows.")
    if settings.folder and not Path(settings.folder).is_dir():
        raise wrong_call(f"{settings.folder}: no such folder. Check --folder.")
    search = FileSearch(Path(settings.folder or path.parent))
    header = rows[0][1]
    if listed := _published_list(rows, search):
        return with_files_found(listed, search, path, findings)
    if any(map(is_file_name, header)):
        raise _no_path_column(path, header)
    # Lists that were joined repeat their header.
    first = next(index for index, cell in enumerate(header) if cell)
    body = [row for row in rows[1:] if not _is_header_again(row[1], header, first)]
    wanted = {"patient": settings.patient_column, "label": settings.label_column}
    if settings.clinical:  # The label is in that table.
        wanted["label"] = None
    if predicting:  # The settings may be a run's, and name columns that new data lacks.
        names = set(map(plain_name, header))
        wanted = {role: name for role, name in wanted.items() if plain_name(name or "") in names}
    columns = columns_of(path, header, body, wanted, search)
    cells = {role: column.cells for role, column in columns.used.items()}
    if predicting or settings.split == "random":
        cells.pop("split", None)
        columns.doubts.pop("split", None)
    if settings.clinical:
        columns.doubts.pop("label", None)
        cells.pop("label", None)
    for doubt in columns.doubts.values():
        (findings.note if predicting else findings.fault)(path, doubt)
    if not settings.clinical and (said := _described(columns)):
        findings.note(path, said)

    entries = []
    for index in _rows_to_read(columns, path, findings):
        number, whole = body[index]
        row = {role: column[index] for role, column in cells.items()}
        try:
            if any(whole[len(header) :]):
                raise ValueError(
                    f"it has {len(whole)} cells and the header {len(header)}. Put quotation marks "
                    "around any value that holds the delimiter, such as a decimal comma."
                )
            entry = _entry(search, row)
        except ValueError as error:
            findings.fault(path, f"row {number}, {row['path'] or 'with no path'}: {error}")
            continue
        if entry.mpp is not None and not plausible_mpp(entry.mpp):
            low, high = MPP_RANGE
            findings.note(
                path,
                f"row {number}, {entry.id}: mpp {row['mpp']} is not from {low:g} to {high:g} µm, "
                "and is ignored. Give the size of one pixel in µm.",
            )
            entry = replace(entry, mpp=None)
        entries.append(entry)
    entries = with_checked_patients(entries, path, findings)
    if not predicting:
        entries = with_checked_labels(entries, settings.label_map, path, findings)
    return with_files_found(entries, search, path, findings)


def has_heading(data: Path, heading: str) -> bool:
    """Tells whether DATA is a manifest with a column of this heading."""
    is_manifest = data.suffix.lower() in MANIFEST_SUFFIXES and data.is_file()
    rows = read_rows(data, Findings()) if is_manifest else []
    return bool(rows) and plain_name(heading) in map(plain_name, rows[0][1])


def _no_path_column(path: Path, header: list[str]) -> TfbachError:
    first = some(repr(cell[:40]) for cell in header)
    return TfbachError(
        f"{path}: has no header with a path column, and no column names files under its folder; "
        f"its first row holds {first}. Give each file a row under the header path,label, and "
        "patient if it is known."
    )


def _is_header_again(cells: list[str], header: list[str], first: int) -> bool:
    same = first < len(cells) and folded(cells[first]) == folded(header[first])
    return same and all(folded(a) == folded(b) for a, b in zip(cells, header, strict=False))


def columns_of(
    path: Path,
    header: list[str],
    body: list[Row],
    chosen: dict[str, str | None],
    search: FileSearch,
) -> Columns:
    """Returns a table's columns and their roles. `chosen` has the headings that a user named."""
    found = []
    for index, heading in enumerate(header):
        cells = [row[index] if index < len(row) else "" for _, row in body]
        if heading or any(cells):
            found.append(Column(heading, cells))
    named = {}
    for role, wanted in chosen.items():
        if not wanted:
            continue
        same = [column for column in found if column.heading == wanted.strip()] or [
            column for column in found if plain_name(column.heading) == plain_name(wanted)
        ]
        if len(same) != 1:
            raise wrong_call(
                f"{path}: --{role}-column {wanted} names {counted(len(same), 'column')}. Give one "
                f"of {some((repr(column.heading) for column in found), most=_HEADINGS_SHOWN)}."
            )
        named[role] = same[0]
    try:
        columns = Columns(found, named, search)
    except TfbachError as error:
        raise TfbachError(f"{path}: {error}") from error
    # If the first row itself names a file, it is no header, and taking it for one would lose it.
    files = columns.used.get("path")
    standard = files and ("path" in named or plain_name(files.heading) in STANDARD_NAMES["path"])
    if not files or (not standard and search.find(files.heading)):
        raise _no_path_column(path, header)
    return columns


def _described(columns: Columns) -> str:
    """Says which columns were recognised without a standard name, and which were not used."""
    recognised = [
        f"{column.heading!r} as the {role}"
        for role, column in columns.used.items()
        if plain_name(column.heading) not in STANDARD_NAMES.get(role, ())
    ]
    sentences = [f"reads {', '.join(recognised)}."] if recognised else []
    if "slide" in columns.used:
        sentences.append("Where no patient is known, each slide stays in one part of a split.")
    if unused := columns.unused():
        headings = (repr(c.heading) if c.heading else "one with no heading" for c in unused)
        start = "It does" if sentences else "does"
        noun = "columns" if len(unused) > 1 else "column"
        sentences.append(f"{start} not use the {noun} {some(headings, _HEADINGS_SHOWN)}.")
        if lacking := [role for role in ("patient", "label") if role not in columns.used]:
            options = " or ".join(f"--{role}-column" for role in lacking)
            sentences.append(f"To use one as the {' or '.join(lacking)}, give {options}.")
    return " ".join(sentences)


def _rows_to_read(columns: Columns, path: Path, findings: Findings) -> list[int]:
    """Returns the positions of the rows that stand for samples, which is usually all of them."""
    files = columns.used["path"]
    rows = list(range(len(files.cells)))
    # CAMELYON17's stage_labels.csv has a row for each patient's archive, above their slides' rows.
    if plain_name(files.heading) == "patient":
        rows = [row for row in rows if not files.cells[row].endswith(".zip")]
        if archives := len(files.cells) - len(rows):
            findings.passed_over["rows of .zip archives"] += archives
    # BreakHis's Folds.csv lists every image once for each of five different splits.
    fold = next((c for c in columns.unused() if plain_name(c.heading) == "fold"), None)
    if fold and "split" in columns.used and len(fold.values) > 1:
        first, *others = gathered(rows, fold.keys.__getitem__).values()
        names = Counter(files.cells[row] for row in first)
        if all(Counter(files.cells[row] for row in other) == names for other in others):
            findings.note(
                path,
                f"lists every file in each of {len(others) + 1} folds. Only fold "
                f"{fold.cells[first[0]]} is read; to use another, keep only its rows.",
            )
            return first
    return rows


def _entry(search: FileSearch, row: dict[str, str]) -> Entry:
    """Raises ValueError, with the remedy, for a row that cannot be used."""
    for column, cell in row.items():
        if cell == UNSAVED:
            raise ValueError(
                f"the {column} is a formula with no saved result. Open the file in a spreadsheet "
                "program and save it again."
            )
        if cell in _FORMULA_ERRORS:
            raise ValueError(f"the {column} is {cell}, a formula's error. Correct or empty it.")
    name = _file_name(row["path"])
    if not name:
        raise ValueError("the path is empty. Fill it in, or delete the row.")
    split = row.get("split", "")
    if split and not part_named(split):
        raise ValueError(f"the split is {split!r}. Write train, validation or test.")
    annotations = "" if is_missing(cell := row.get("annotations", "")) else _file_name(cell)
    slide = row.get("slide", "")
    return Entry(
        id=name,
        path=search.as_written(name),
        annotations=search.as_written(annotations) if annotations else None,
        label=row.get("label") or None,
        patient=row.get("patient") or None,
        slide=None if is_missing(slide) else plain_number(slide),
        site=row.get("site") or None,
        part=part_named(split),
        mpp=_mpp(row.get("mpp", "")),
    )


def _file_name(cell: str) -> str:
    # Windows' "Copy as path" adds the quotation marks.
    name = cell.strip('"“”').replace("\\", "/")
    if "\0" in name:
        raise ValueError("the path holds a null character. Save the file again as CSV in UTF-8.")
    if os.name != "nt" and re.match("[A-Za-z]:/", name):
        raise ValueError(f"{name[:2]} is a drive of Windows. Give paths relative to the manifest.")
    return name


def _mpp(cell: str) -> float | None:
    text = re.sub(r"([μu]m|microns?)(/px|/pixel)?$", "", folded(cell))
    try:
        return None if is_missing(text) else float(text.replace(",", "."))
    except ValueError:
        raise ValueError(f"the mpp is {cell!r}. Write a number of µm, or leave it empty.") from None


def _published_list(rows: list[Row], search: FileSearch) -> list[Entry]:
    """Reads the lists that CAMELYON16 and BACH publish without a header. Others give nothing."""
    if all(len(cells) >= 2 and _CAMELYON16_SLIDE.fullmatch(cells[0]) for _, cells in rows):
        return [Entry(n, search.as_written(n), label=label or None) for _, (n, label, *_) in rows]
    if not all(len(cells) >= 2 and bach.photo_class(cells[0]) for _, cells in rows):
        return []
    folder = search.folder
    entries = []
    for _, (name, label, *_) in rows:
        listed = folder / (bach.photo_class(name) or "") / name
        # Copies of BACH are often converted to another format, with the list left as it was.
        places = [listed, folder / name, *(listed.with_suffix(s) for s in (".png", ".jpg"))]
        entries.append(Entry(name, next(filter(Path.exists, places), listed), label=label or None))
    return entries
