"""Gives the files under a folder their classes and parts, from the folders that hold them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from tfbach.cohort.names import natural
from tfbach.cohort.reading.entries import Entry, Findings
from tfbach.cohort.reading.layouts.class_folders import Folder, Tree, read_tree
from tfbach.cohort.reading.layouts.vocabulary import is_magnification
from tfbach.cohort.reading.pairing import is_slide_file
from tfbach.cohort.sample import Part
from tfbach.phrases import some


def with_folder_labels(
    entries: Sequence[Entry], source: Path, level: int | None, findings: Findings
) -> list[Entry]:
    """Labels each entry by its class folder, unless a published cohort has labelled it.

    An annotated slide gets only its part, since its regions have their own labels. A tree that can
    be read in two ways is a fault, and gives no labels.

    Args:
        entries: Files whose ids are their paths under `source`.
        source: The folder.
        level: The level of the class folders, if the user has stated it.
        findings: Gets the fault, or else where the classes came from.
    """
    unlabelled = [entry for entry in entries if not entry.label]
    images = [e for e in unlabelled if e.as_tissue or not (e.whole_slide or _is_annotated_slide(e))]
    # Stray slides among class folders of images must not change how those are read.
    slides = [entry for entry in unlabelled if entry.whole_slide and not entry.as_tissue]
    labels = _labels(slides, source, level, Findings()) | _labels(images, source, level, findings)
    parts = _tree(entries, level).parts
    labelled = [_placed(e, labels.get(e.id), parts.get(_folder(e)) or e.part) for e in entries]
    if {entry.part for entry in labelled} == {"train"}:  # One part alone is no split.
        return [replace(entry, part=None) for entry in labelled]
    return labelled


def _placed(entry: Entry, label: str | None, part: Part | None) -> Entry:
    if entry.annotations and not entry.as_tissue:
        return replace(entry, fallback_label=label, part=part)
    return replace(entry, label=entry.label or label, part=part)


def _is_annotated_slide(entry: Entry) -> bool:
    return entry.annotations is not None and is_slide_file(entry.path)


def _folder(entry: Entry) -> Folder:
    return tuple(entry.id.split("/")[:-1])


def _tree(entries: Sequence[Entry], level: int | None) -> Tree:
    patients = defaultdict(set)
    for entry in entries:
        patients[_folder(entry)].add(entry.patient)
    return read_tree(patients, level)


def _labels(
    entries: Sequence[Entry], source: Path, level: int | None, findings: Findings
) -> dict[str, str | None]:
    if not entries:
        return {}
    tree = _tree(entries, level)
    in_folders, in_names = {*tree.labels.values()}, {entry.fallback_label for entry in entries}
    if (
        len(in_folders) < min(2, len(in_names))
        and None not in in_names
        and not (tree.doubt and tree.parts)
    ):
        findings.origin("classes", "the file names")
        return {entry.id: entry.fallback_label for entry in entries}
    # Outlined images need no class folders, and one folder alone says nothing of their regions.
    if all(entry.annotations for entry in entries) and len(in_folders) < 2:
        return {}
    if tree.doubt:
        findings.fault(source, tree.doubt)
    elif tree.level:
        findings.origin("classes", f"the folders at level {tree.level}")
        _report_magnifications(entries, tree, source, findings)
    return {entry.id: tree.labels.get(_folder(entry)) for entry in entries}


def _report_magnifications(
    entries: Sequence[Entry], tree: Tree, source: Path, findings: Findings
) -> None:
    folders = {_folder(entry) for entry in entries if not entry.published_mpp}
    names = {name for folder in folders for name in folder} - {*tree.labels.values()}
    found = sorted({name.upper() for name in names if is_magnification(name)}, key=natural)
    if len(found) > 1:
        findings.note(
            source,
            f"has folders of several magnifications ({some(found)}). Unless the files state their "
            "pixel sizes, all are taken to be at one scale. Give one magnification, or a manifest "
            "with an mpp column.",
        )
