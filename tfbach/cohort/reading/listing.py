"""Lists DATA as entries, each with all that names, folders and tables say about its file."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from tfbach.cohort.cohort import FROM_MANIFEST
from tfbach.cohort.reading.annotation_files import AnnotationFinder
from tfbach.cohort.reading.entries import Entry, Findings
from tfbach.cohort.reading.folder_labels import with_folder_labels
from tfbach.cohort.reading.folders import list_folder
from tfbach.cohort.reading.pairing import with_annotations
from tfbach.cohort.reading.patients import report_unmatched, with_pattern_patients, with_shared_ids
from tfbach.cohort.reading.public_cohorts.catalogue import with_published_facts
from tfbach.cohort.reading.tables.clinical import with_clinical_table
from tfbach.cohort.reading.tables.manifests import MANIFEST_SUFFIXES, list_manifest
from tfbach.cohort.reading.tables.values import with_slides_as_patients
from tfbach.cohort.reading.whole_slides import with_whole_slides
from tfbach.errors import Problem, TfbachError, wrong_call

if TYPE_CHECKING:
    from tfbach.config import Settings


def is_manifest(path: Path) -> bool:
    """Tells whether a path is named as a table."""
    return path.suffix.lower() in MANIFEST_SUFFIXES


def list_files(
    source: Path,
    name: str,
    settings: Settings,
    finder: AnnotationFinder,
    findings: Findings,
    *,
    predicting: bool = False,
) -> list[Entry]:
    """Returns the files of a folder or a manifest, or one file, each with its annotation file.

    Args:
        source: The folder, manifest or file.
        name: The id that `source` gets if it is one image or slide.
        settings: Those of the Input group are applied.
        finder: Finds the annotation files.
        findings: Gets what is wrong or passed over.
        predicting: Keep the files that training has no use for, and ask for no labels.
    """
    if not os.path.exists(source):  # noqa: PTH110, as this one never raises
        raise wrong_call(f"{source}: no such file or folder. Check the path.")
    known = len(findings.problems)
    if source.is_dir():
        features = bool(settings.feature_width)
        entries = list_folder(source, finder, findings, predicting=predicting, features=features)
        lacking = "image, slide or feature file"
    elif is_manifest(source):
        entries = list_manifest(source, settings, findings, predicting=predicting)
        entries = with_annotations(entries, finder, findings)
        lacking = "row below its header"
    else:
        entries = [Entry(name, source.absolute())]
        entries = with_annotations(entries, finder, findings, name_orphans=False)
        return with_whole_slides(entries, None, settings, findings)
    if not entries:
        refuse_empty(source, lacking, findings.problems[known:])
    return with_whole_slides(entries, source if source.is_dir() else None, settings, findings)


def refuse_empty(source: Path, lacking: str, problems: Sequence[Problem]) -> None:
    """Raises for DATA that gives nothing, unless a blocking problem already says why."""
    if not any(problem.blocking for problem in problems):
        reasons = "".join(f"\n  {problem}" for problem in problems)
        raise TfbachError(f"{source}: has no {lacking}. Check that it is the right one.{reasons}")


def with_facts(
    entries: Sequence[Entry], source: Path | None, settings: Settings, findings: Findings
) -> list[Entry]:
    """Fills in the patients, and in a folder the labels and parts too.

    A patient comes from the first of: the manifest, `patient_pattern`, a published cohort's
    names, an id that the names share (tried only if the user has named none), and the slide.
    `source` is the folder or manifest that listed the entries, or None for single files.
    """
    if any(entry.patient for entry in entries):
        findings.origin("patients", FROM_MANIFEST)
    entries = with_pattern_patients(entries, settings.patient_pattern, findings)
    stated = settings.patient_pattern or any(entry.patient for entry in entries)
    folder = source if source and source.is_dir() else None
    by_slide = settings.whole_slides is None and settings.normal == "none"
    entries = with_published_facts(entries, findings, in_folder=bool(folder), by_slide=by_slide)
    report_unmatched(entries, settings.patient_pattern, source or Path(), findings)
    if folder and not settings.clinical:
        entries = with_folder_labels(entries, folder, settings.class_level, findings)
    if not stated:
        entries = with_shared_ids(entries, findings)
    if any(entry.slide and not entry.patient for entry in entries):
        findings.origin("patients", "the manifest's slides")
    entries = with_slides_as_patients(entries)
    if settings.clinical:
        entries = with_clinical_table(entries, settings, findings)
    return [replace(e, annotations=None) if e.as_tissue else e for e in entries]
