"""Clinical tables, which have a row for each patient and give the labels of that patient's files.

STAMP keeps such a table beside a slide table, and both have the column `PATIENT`.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from tfbach.cohort.labels import label_key, plain_number
from tfbach.cohort.names import folded, gathered
from tfbach.cohort.reading.entries import Entry, Findings, part_named
from tfbach.cohort.reading.tables.file_search import FileSearch
from tfbach.cohort.reading.tables.headings import STANDARD_NAMES, plain_name, subject
from tfbach.cohort.reading.tables.manifests import columns_of
from tfbach.cohort.reading.tables.sheets import read_rows
from tfbach.cohort.reading.tables.values import with_checked_labels
from tfbach.errors import TfbachError, wrong_call
from tfbach.imaging.feature_files import has_feature_suffix
from tfbach.phrases import counted, some

if TYPE_CHECKING:
    from tfbach.config import Settings

_SUFFIXES = (".csv", ".tsv", ".xlsx")
_MOST_TABLES = 20
_ROLES = ("patient", "label", "site", "split")


class _Header(NamedTuple):
    """What a table's headings name."""

    files: bool = False
    patient: str | None = None
    labels: bool = False


def with_tables(source: Path, settings: Settings) -> tuple[Path, Settings]:
    """Returns the table that lists DATA's files, and settings that name any clinical table.

    DATA may be either of STAMP's tables, or a folder with feature files and the tables beside them.
    """
    if source.is_dir():
        near = [*source.iterdir(), *source.glob("h5_files/*")]
        tables = _tables_in(source) if any(map(has_feature_suffix, near)) else []
    else:
        tables = _tables_in(source.parent) if source.suffix.lower() in _SUFFIXES else []
    if len(tables) < (1 if source.is_dir() else 2) or source.is_file() != (source in tables):
        return source, settings
    own = _Header() if source.is_dir() else _header(source, settings)
    if own.files and (own.labels or not own.patient or settings.clinical):
        return source, settings
    headers = {table: _header(table, settings) for table in tables}
    clinical = [table for table, each in headers.items() if each.patient and not each.files]
    listing = [source] if own.files else [table for table, each in headers.items() if each.files]
    if source in clinical:
        clinical, listing = [source], [table for table in listing if not headers[table].labels]
    if len(listing) != 1 or not (source.is_dir() or own.patient):
        return source, settings
    if len(clinical) == 1 and not (headers[listing[0]].labels or settings.clinical):
        settings = settings.replace(clinical=clinical[0])
    return listing[0], settings


def _tables_in(folder: Path) -> list[Path]:
    found = []
    with suppress(OSError):
        found = [p for p in folder.iterdir() if p.suffix.lower() in _SUFFIXES and p.is_file()]
    visible = [path for path in found if not path.name.startswith((".", "~$"))]
    return sorted(visible) if len(visible) <= _MOST_TABLES else []


def _header(table: Path, settings: Settings) -> _Header:
    try:
        rows = read_rows(table, Findings())
    except TfbachError:  # It is reported if it is read as DATA.
        return _Header()
    cells = rows[0][1] if rows else []
    names, subjects = set(map(plain_name, cells)), set(map(subject, cells))
    labels = bool({"label", "finding"} & subjects)
    return _Header(
        bool({"file", "slide"} & subjects),
        _patient_heading(cells, settings),
        plain_name(settings.label_column) in names if settings.label_column else labels,
    )


def _patient_heading(header: Sequence[str], settings: Settings) -> str | None:
    names = [plain_name(settings.patient_column or "patient"), *STANDARD_NAMES["patient"]]
    standard = [cell for name in names for cell in header if plain_name(cell) == name]
    return next(iter(standard + [c for c in header if subject(c) in ("person", "case")]), None)


def with_clinical_table(
    entries: Sequence[Entry], settings: Settings, findings: Findings
) -> list[Entry]:
    """Gives each entry its patient's label, and any site and part, from `settings.clinical`."""
    path = Path(settings.clinical)
    rows = _patient_rows(path, entries, settings, findings)
    findings.origin("classes", f"the clinical table {path.name}")
    by_patient = gathered(rows, lambda row: _key(row.id))
    for same in by_patient.values():
        if len({label_key(row.label) for row in same if row.label}) > 1:
            labels = some(row.label or "" for row in same if row.label)
            findings.fault(path, f"patient {same[0].id} has the labels {labels}. Keep one row.")
    joined, absent = [], []
    for entry in entries:
        own = by_patient.get(_key(entry.patient or ""), [])
        row = next((each for each in own if each.label), Entry("", path))
        site, part = entry.site or row.site, entry.part or row.part
        joined.append(replace(entry, label=row.label, site=site, part=part))
        absent += [] if own else [entry.patient or entry.id]
    if absent:
        count = counted(len(set(absent)), "patient")
        findings.note(path, f"has no row for {count} ({some(absent)}), whose files have no label.")
    return with_checked_labels(joined, settings.label_map, path, findings)


def _patient_rows(
    path: Path, entries: Sequence[Entry], settings: Settings, findings: Findings
) -> list[Entry]:
    """Returns each row as an entry whose id is the patient."""
    if not path.is_file():
        raise wrong_call(f"{path}: no such file. Check --clinical.")
    (_, header), *body = read_rows(path, findings) or [(0, [])]
    wanted = {_key(entry.patient) for entry in entries if entry.patient}

    def matches(index: int) -> int:
        return len(wanted & {_key(cells[index]) for _, cells in body if index < len(cells)})

    # The GDC's table has several ids for a patient, so the one that the files use is taken.
    best = max(range(len(header)), key=matches, default=0)
    patient = _patient_heading(header, settings)
    if patient is None or matches(header.index(patient)) < matches(best):
        patient = header[best] if header and matches(best) else None
    if not patient or not matches(header.index(patient)):
        raise TfbachError(
            f"{path}: has no column with the files' patients ({some(sorted(wanted)) or 'unknown'})."
            " Give both tables a PATIENT column with the same ids, or give --patient-pattern."
        )
    chosen = {"path": patient, "patient": patient, "label": settings.label_column}
    columns = columns_of(path, header, body, chosen, FileSearch(path.parent))
    if "label" not in columns.used and len(columns.unused()) == 1:
        columns.used["label"] = columns.unused()[0]
    if "label" not in columns.used or "label" in columns.doubts:
        headings = some((repr(cell) for cell in header if cell != patient), most=200)
        raise wrong_call(f"{path}: has the columns {headings}. Name one with --label-column.")
    blank = [""] * len(body)
    cells = (columns.used[r].cells if r in columns.used else blank for r in _ROLES)
    return [
        Entry(name, path, label=label or None, site=site or None, part=part_named(part))
        for name, label, site, part in zip(*cells, strict=True)
        if name
    ]


def _key(patient: str) -> str:
    return plain_number(folded(patient))
