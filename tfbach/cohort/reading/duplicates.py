"""Duplicates: several rows for one file, and several files with the same content."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from tfbach.cohort.labels import label_key
from tfbach.cohort.names import folded, gathered
from tfbach.cohort.reading.entries import Entry, Findings
from tfbach.cohort.sample import Sample
from tfbach.cohort.splits.groups import copies
from tfbach.phrases import some

# Field: its plural in a message, and what makes two values the same.
_STATED: dict[str, tuple[str, Any]] = {
    "label": ("labels", label_key),
    "patient": ("patients", folded),
    "site": ("sites", folded),
    "part": ("splits", str),
    "mpp": ("pixel sizes", float),
}


def merge_rows(entries: Sequence[Entry], findings: Findings) -> list[Entry]:
    """Returns one entry for each file, or each slide and annotation file, that the rows name."""
    merged = []
    for rows in gathered(entries, _files).values():
        entry = min(rows, key=lambda row: row.id)
        merged.append(_merged(entry, rows, findings) if len(rows) > 1 else entry)
    return merged


def _files(entry: Entry) -> tuple[str, str]:
    return os.path.normpath(entry.path), os.path.normpath(entry.annotations or "")


def _merged(entry: Entry, rows: Sequence[Entry], findings: Findings) -> Entry:
    stated: dict[str, Any] = {}
    conflicts = []
    for field, (plural, key) in _STATED.items():
        values = sorted({getattr(row, field) for row in rows} - {None})
        stated[field] = values[0] if values else None
        if len(set(map(key, values))) > 1:
            conflicts.append(f"different {plural} ({some(map(str, values))})")
    if conflicts:
        findings.fault(
            entry.id, f"is in {len(rows)} rows with {' and '.join(conflicts)}. Keep the right row."
        )
    else:
        findings.note(entry.id, f"is in {len(rows)} duplicate rows, and counts once. Keep one.")
    return replace(entry, **stated)


def report_copies(samples: Sequence[Sample], findings: Findings) -> None:
    """Reports the same content under several names, which blocks if the labels differ."""
    for same in copies(samples):
        first, *others = same
        if not others:
            continue
        if len({sample.label for sample in same if sample.label}) > 1:
            labelled = some(f"{sample.id} as {sample.label}" for sample in same if sample.label)
            findings.fault(
                first.id, f"the same content has different labels: {labelled}. Keep the right one."
            )
        else:
            findings.note(
                first.id,
                f"has the same content as {some(sample.id for sample in others)}. Duplicates stay "
                "in one part of a split, but each counts as a sample. Keep one.",
            )
