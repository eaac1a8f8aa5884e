"""The table of published cohorts, and the steps of reading that consult it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from tfbach.cohort.reading.entries import Entry, Findings
from tfbach.cohort.reading.public_cohorts import (
    bach,
    bracs,
    breakhis,
    camelyon16,
    idc,
    patch_camelyon,
    tcga,
)
from tfbach.cohort.reading.public_cohorts.layout import Facts, Layout
from tfbach.cohort.sample import Sample
from tfbach.errors import TfbachError, wrong_call

LAYOUTS = (
    bach.LAYOUT,
    bracs.LAYOUT,
    breakhis.LAYOUT,
    camelyon16.LAYOUT,
    idc.LAYOUT,
    patch_camelyon.LAYOUT,
    tcga.LAYOUT,
)


def check_one_cohort(folder: Path) -> None:
    """Refuses a download that cannot be trained on as it is, such as one with two cohorts."""
    for layout in LAYOUTS:
        if layout.refusal and (message := layout.refusal(folder)):
            raise wrong_call(f"{folder}: {message}")


def stored_samples(source: Path, findings: Findings) -> list[Sample]:
    """Returns the samples of a cohort that is published in a container, or none for other DATA."""
    for layout in LAYOUTS:
        if layout.stored and (samples := layout.stored(source, findings)):
            _record(layout, any(sample.patient for sample in samples), findings)
            return samples
    return []


def spare_files(root: Path, pictures: Mapping[str, Path], *, predicting: bool) -> dict[str, str]:
    """Returns the pictures of a download that are no samples, each with what it is counted as."""
    spare: dict[str, str] = {}
    for layout in LAYOUTS:
        if layout.spare:
            spare |= layout.spare(root, pictures, predicting)
    return spare


def with_published_facts(
    entries: Sequence[Entry], findings: Findings, *, in_folder: bool, by_slide: bool = False
) -> list[Entry]:
    """Gives the files of published cohorts what they lack.

    A manifest's files get labels only if it has none at all, as BreakHis's `Folds.csv` has none.
    With `by_slide`, a folder's slides that were published with one label each are whole samples.
    """
    by_name = not in_folder and not any(entry.label or entry.annotations for entry in entries)
    for layout in LAYOUTS:
        try:
            facts = layout.facts(entries, findings) if layout.facts else {}
        except TfbachError as error:
            findings.fault(layout.name, str(error))
            continue
        if facts:
            gained = any(facts[e.id].patient for e in entries if e.id in facts and not e.patient)
            _record(layout, gained, findings)
            if by_name:
                labels = {name: known.fallback_label for name, known in facts.items()}
                entries = [replace(e, label=e.label or labels.get(e.id)) for e in entries]
            entries = [_with(e, facts[e.id], in_folder) if e.id in facts else e for e in entries]
            if by_slide and in_folder:
                slides = {name for name, known in facts.items() if known.is_slide}
                entries = [replace(e, as_tissue=True) if e.id in slides else e for e in entries]
    return list(entries)


def completed(samples: Sequence[Sample], findings: Findings) -> list[Sample]:
    """Fills in the facts of the cohorts that are recognised by their pixels as well as by name."""
    for layout in LAYOUTS:
        if layout.complete and (known := layout.complete(samples)) != list(samples):
            gained = any(a.patient != b.patient for a, b in zip(samples, known, strict=True))
            _record(layout, gained, findings)
            samples = known
    return list(samples)


def _record(layout: Layout, gave_patients: bool, findings: Findings) -> None:
    findings.origin("layout", layout.name)
    if gave_patients:
        findings.origin("patients", layout.patients)


def _with(entry: Entry, facts: Facts, in_folder: bool) -> Entry:
    listed = facts if in_folder else Facts()
    return replace(
        entry,
        patient=entry.patient or facts.patient,
        published_mpp=facts.mpp,
        whole_slide=entry.whole_slide or (facts.is_slide and not entry.annotations),
        label=entry.label or listed.label,
        fallback_label=listed.fallback_label,
        part=entry.part or listed.part,
    )
