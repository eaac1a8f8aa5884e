"""Reads DATA into a cohort, and collects everything that is wrong with it."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from tfbach.cohort.cohort import Cohort, fitting_tiling
from tfbach.cohort.kinds.slide import SlideSample
from tfbach.cohort.labels import class_names, label_key
from tfbach.cohort.names import one_spelling
from tfbach.cohort.reading.annotation_files import AnnotationFinder
from tfbach.cohort.reading.bags import by_patient, report_mixed_features, with_tissue
from tfbach.cohort.reading.blank_tiles import without_blank_copies
from tfbach.cohort.reading.deep_check import decodable, report_converted
from tfbach.cohort.reading.duplicates import merge_rows, report_copies
from tfbach.cohort.reading.entries import Entry, Findings
from tfbach.cohort.reading.listing import is_manifest, list_files, refuse_empty, with_facts
from tfbach.cohort.reading.normal_class import normal_samples
from tfbach.cohort.reading.pixel_sizes import report_missing_pixel_sizes, with_pixel_sizes
from tfbach.cohort.reading.public_cohorts.catalogue import (
    check_one_cohort,
    completed,
    stored_samples,
)
from tfbach.cohort.reading.samples import NO_ANNOTATIONS, open_entries
from tfbach.cohort.reading.tables.clinical import with_tables
from tfbach.cohort.sample import Sample
from tfbach.errors import Problem, TfbachError
from tfbach.imaging.grids import Tiling
from tfbach.phrases import some

if TYPE_CHECKING:
    from tfbach.config import Settings

Listed = TypeVar("Listed", Entry, Sample)


def read_cohort(data: str | Path, settings: Settings, *, deep: bool = False) -> Cohort:
    """Reads a folder of class folders, a folder of slides or a manifest.

    What is wrong with a single file or row becomes one of the cohort's problems.

    Args:
        data: The folder or manifest.
        settings: Those of the Input group are applied.
        deep: Decode every sample too. Otherwise only headers are read.

    Raises:
        TfbachError: If `data` as a whole cannot be used.
    """
    source = Path(data)
    check_one_cohort(source)
    source, settings = with_tables(source, settings)
    findings = Findings()
    samples = stored_samples(source, findings)
    entries = [] if samples else _entries(source, settings, findings)
    samples += _opened(entries, settings, findings)

    # Normal tissue is sampled before any class is dropped, or a dropped lesion would be normal.
    samples += normal_samples(
        samples, entries, fitting_tiling(samples, settings), settings, findings
    )
    _report_unused_map(samples, settings, source, findings)
    samples = without_blank_copies(_classified(samples, settings, findings), findings)
    tiling = fitting_tiling(samples, settings)
    samples = _short_enough(samples, tiling, settings.max_patches, findings)
    report_copies(samples, findings)
    report_missing_pixel_sizes(samples, source, findings)
    if deep:
        samples = decodable(samples, tiling, findings)
    else:
        report_converted(samples, tiling, findings)
    report_mixed_features(samples, source, findings)
    if settings.per_patient:
        samples = by_patient(samples, findings)
    return replace(_cohort(source, samples, findings), tiling=tiling)


def read_inputs(inputs: Sequence[str | Path], settings: Settings) -> Cohort:
    """Reads what is to be predicted: images, slides, feature files, folders and manifests.

    Nothing is left out for its label, its length or being a duplicate, so ids can repeat. A file's
    id is its path as given. Among several inputs, the ids from a folder or a manifest start with
    its folder. An input that cannot be used is one of the cohort's problems.
    """
    findings, finder = Findings(), AnnotationFinder()
    # What is wrong with classes, parts and patients matters only for training.
    unheard = Findings()
    entries: list[Entry] = []
    files: list[Entry] = []
    stored: list[Sample] = []
    several = len(inputs) > 1
    for given in inputs:
        path = Path(given)
        folder = (path if os.path.isdir(path) else path.parent) if several else None  # noqa: PTH112
        try:
            if held := stored_samples(path, unheard):
                stored += _under(folder, held)
                continue
            listed = list_files(path, os.fspath(given), settings, finder, findings, predicting=True)
        except TfbachError as error:
            findings.fault(given, str(error))
            continue
        if path.is_dir() or is_manifest(path):
            entries += _under(folder, with_facts(listed, path, settings, unheard))
        else:
            entries += listed
            files += listed
    # Single files are looked at together, since their names may share ids.
    described = dict(zip(files, with_facts(files, None, settings, unheard), strict=True))
    samples = (
        _opened([described.get(entry, entry) for entry in entries], settings, findings) + stored
    )
    findings.origins.clear()
    names = class_names((sample.label or "" for sample in samples), settings.label_map)
    samples = [replace(sample, label=names[sample.label or ""] or None) for sample in samples]
    if settings.per_patient:  # Labels decide nothing here, so those that differ stop nothing.
        samples = by_patient([replace(s, label=None, part=None) for s in samples], findings)
    cohort = _cohort(Path(inputs[0] if len(inputs) == 1 else "."), samples, findings)
    known: list[Entry | Sample] = [*entries, *samples]
    return replace(cohort, listed_patients={e.id: e.patient for e in known if e.patient})


def read_slides(
    inputs: Sequence[str | Path], settings: Settings
) -> tuple[list[SlideSample], list[Problem], bool]:
    """Reads what is to be mapped. A file that is named by itself is a slide, even a plain image.

    Returns:
        The slides, the problems of those that cannot be used, and whether one file was named.
    """
    findings, finder, entries = Findings(), AnnotationFinder(), []
    settings = settings.replace(whole_slides=True)
    is_list = [os.path.isdir(each) or is_manifest(Path(each)) for each in inputs]  # noqa: PTH112
    for given, lists in zip(inputs, is_list, strict=True):
        path, name = Path(given), os.fspath(given)
        if not lists:
            entries.append(Entry(name, path.absolute()))
            continue
        try:
            listed = list_files(path, name, settings, finder, findings, predicting=True)
        except TfbachError as error:
            findings.fault(given, str(error))
        else:
            listed = with_facts(listed, path, settings, Findings())
            entries += _under(path if path.is_dir() else path.parent, listed)
    whole = {e.path: replace(e, as_tissue=True, annotations=None) for e in entries}
    slides = [
        s for s in _opened([*whole.values()], settings, findings) if isinstance(s, SlideSample)
    ]
    return slides, [each for each in findings.problems if each.blocking], is_list == [False]


def _under(folder: Path | None, items: list[Listed]) -> list[Listed]:
    """Starts each id with the folder, if one is given."""
    return [replace(item, id=(folder / item.id).as_posix()) for item in items] if folder else items


def _entries(source: Path, settings: Settings, findings: Findings) -> list[Entry]:
    entries = list_files(source, source.name, settings, AnnotationFinder(), findings)
    entries = merge_rows(with_facts(entries, source, settings, findings), findings)
    return _without_whole_slides(entries, source, findings) if source.is_dir() else entries


def _without_whole_slides(entries: list[Entry], source: Path, findings: Findings) -> list[Entry]:
    """Passes over a folder's slides that have no annotations, since they give no samples."""
    if slides := [entry.id for entry in entries if entry.whole_slide and not entry.as_tissue]:
        findings.passed_over["slides without annotations"] += len(slides)
        others = f"The same holds for {some(slides[1:])}." if slides[1:] else ""
        findings.note(slides[0], f"{NO_ANNOTATIONS} {others}".strip())
    if len(slides) == len(entries):
        lacking = "image, and no slide with an annotation file of its name"
        refuse_empty(source, lacking, findings.problems)
    return [entry for entry in entries if entry.as_tissue or not entry.whole_slide]


def _opened(entries: list[Entry], settings: Settings, findings: Findings) -> list[Sample]:
    samples = completed(open_entries(entries, findings), findings)
    return with_tissue(with_pixel_sizes(samples, entries, settings.mpp, findings), findings)


def _classified(samples: list[Sample], settings: Settings, findings: Findings) -> list[Sample]:
    """Gives each class and each site one name, and drops the classes that label_map drops."""
    classes = class_names((sample.label or "" for sample in samples), settings.label_map)
    sites = one_spelling(sample.site for sample in samples if sample.site)
    kept = []
    for sample in samples:
        if (label := classes[sample.label or ""]) is None:
            findings.passed_over["samples that label_map drops"] += 1
        else:
            kept.append(replace(sample, label=label or None, site=sites.get(sample.site or "")))
    return kept


def _short_enough(
    samples: list[Sample], tiling: Tiling, most: int | None, findings: Findings
) -> list[Sample]:
    if most is None:
        return samples
    kept = [s for s in samples if s.is_bag or not s.on_slide or len(s.grid(tiling)) <= most]
    if len(kept) < len(samples):
        findings.passed_over[f"regions of over {most:,} patches"] += len(samples) - len(kept)
    return kept


def _report_unused_map(
    samples: list[Sample], settings: Settings, source: Path, findings: Findings
) -> None:
    labels = sorted({sample.label or "" for sample in samples})
    keys = set(map(label_key, ["", *labels]))
    if unused := [old for old in settings.label_map if label_key(old) not in keys]:
        findings.note(
            source,
            f"label_map names {some(unused)}, which no sample has. Check the spelling against "
            f"{some(filter(None, labels), most=20)}.",
        )


def _cohort(source: Path, samples: list[Sample], findings: Findings) -> Cohort:
    problems = tuple(dict.fromkeys(findings.problems))
    origins = {topic: tuple(dict.fromkeys(held)) for topic, held in findings.origins.items()}
    return Cohort(source, tuple(samples), problems, dict(findings.passed_over), origins=origins)
