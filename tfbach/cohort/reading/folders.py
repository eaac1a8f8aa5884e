"""Lists the images, slides, feature files and annotation files under a folder."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from tfbach.cohort.names import natural
from tfbach.cohort.reading.annotation_files import (
    AnnotationFinder,
    is_annotation_archive,
    slide_named_by,
)
from tfbach.cohort.reading.entries import Entry, Findings
from tfbach.cohort.reading.layouts.masks import find_masks
from tfbach.cohort.reading.pairing import is_slide_file, with_annotations
from tfbach.cohort.reading.public_cohorts.catalogue import spare_files
from tfbach.imaging.feature_files import is_feature_file
from tfbach.imaging.images import IMAGE_SUFFIXES
from tfbach.imaging.slides import SLIDE_SUFFIXES, distinct_slides
from tfbach.phrases import some

_SYSTEM_NAMES = frozenset({"__macosx", "@eadir", "thumbs.db", "desktop.ini"})
_UNREAD_PICTURES = frozenset({".gif", ".webp", ".heic", ".jxl", ".nd2"})


def list_folder(
    folder: Path,
    finder: AnnotationFinder,
    findings: Findings,
    *,
    predicting: bool = False,
    features: bool = False,
) -> list[Entry]:
    """Returns an entry, with no label yet, for each image and slide under a folder.

    If there are feature files, and no picture but their previews, it returns those instead.

    Args:
        folder: Where to look, to any depth.
        finder: Finds the annotation files.
        findings: Gets what is wrong or passed over.
        predicting: Keep the images that training has no use for, such as those beside slides.
        features: Return any feature files, whatever else there is.
    """
    root = folder.absolute()
    files = _whole_slides_only(dict(_walk(root, "", findings, ())), findings)
    if found := _feature_files(files, wanted=features):
        findings.passed_over.update(["other files"] * (len(files) - len(found)))
        return found
    pictures, annotations = _by_kind(files, findings)
    spare = spare_files(root, pictures, predicting=predicting)
    spare |= dict.fromkeys(find_masks(pictures.keys() - spare), "label masks")
    findings.passed_over.update(spare.values())
    entries = [Entry(name, path) for name, path in pictures.items() if name not in spare]
    entries = with_annotations(entries, finder, findings, annotations)
    if unread := len({*annotations} - {entry.annotations for entry in entries}):
        findings.passed_over["other files"] += unread
    entries.sort(key=lambda entry: entry.annotations is None)
    return entries if predicting else _without_previews(entries, folder, findings)


def without_previews_of(files: Iterable[Path], entries: Iterable[Entry]) -> list[Path]:
    """Returns the entries' files but those named after one of `files`, as `a1_mask.png` is."""
    stems = {file.stem for file in files}

    def is_preview(name: str) -> bool:
        return any(name[: found.start()] in stems for found in re.finditer(r"[\W_]", name))

    return [entry.path for entry in entries if not (stems and is_preview(entry.path.name))]


def _feature_files(files: dict[str, Path], *, wanted: bool) -> list[Entry]:
    found = [Entry(name, path) for name, path in files.items() if is_feature_file(path)]
    if not found or wanted:
        return found
    known = IMAGE_SUFFIXES | SLIDE_SUFFIXES
    pictures = [Entry(name, path) for name, path in files.items() if path.suffix.lower() in known]
    own = without_previews_of([entry.path for entry in found], pictures)
    return [] if own or any(is_slide_file(entry.path) for entry in pictures) else found


def _walk(
    folder: Path, prefix: str, findings: Findings, above: tuple[Path, ...]
) -> Iterator[tuple[str, Path]]:
    """Yields each visible file's id and path in natural order. Links that loop are skipped."""
    real = folder.resolve()
    if real in above:
        return
    try:
        items = sorted(os.scandir(folder), key=lambda item: natural(item.name))
    except OSError as error:
        findings.fault(folder, f"cannot be listed ({error.strerror}). Check its permissions.")
        return
    if not items and len(above) == 1:
        findings.note(folder.name, "is an empty folder. Fill it or remove it.")
    for item in items:
        if item.name.startswith(".") or item.name.lower() in _SYSTEM_NAMES:
            findings.passed_over["hidden and system files"] += 1
        elif os.path.isdir(item):  # noqa: PTH112, as this one never raises
            yield from _walk(folder / item.name, f"{prefix}{item.name}/", findings, (*above, real))
        else:
            yield prefix + item.name, folder / item.name


def _whole_slides_only(files: dict[str, Path], findings: Findings) -> dict[str, Path]:
    """Leaves out the files that are only part of a slide, such as a DICOM slide's lower levels."""
    kept = distinct_slides(list(files.values()))
    if len(kept) == len(files):
        return files
    findings.passed_over["further files of slides"] += len(files) - len(kept)
    whole = set(kept)
    return {name: path for name, path in files.items() if path in whole}


def _by_kind(files: dict[str, Path], findings: Findings) -> tuple[dict[str, Path], list[Path]]:
    """Returns the images and slides by id, and the annotation files. The rest is counted."""
    pictures, annotations, others = {}, [], {}
    known = IMAGE_SUFFIXES | SLIDE_SUFFIXES
    for name, path in files.items():
        if path.suffix.lower() in known:
            pictures[name] = path
        elif slide_named_by(path) and not is_annotation_archive(path):
            annotations.append(path)
        else:
            others[name] = path
    stems = set(map(slide_named_by, annotations))
    for name, path in others.items():
        # A slide may have any suffix or, in DICOM, none. It is worth a look if it has annotations.
        likely = not path.suffix or not stems.isdisjoint((path.stem.lower(), path.name.lower()))
        if likely and is_slide_file(path):
            pictures[name] = path
            continue
        findings.passed_over["other files"] += 1
        if path.suffix.lower() in _UNREAD_PICTURES:
            findings.note(name, "is in a format that is not read. Save it as TIFF or PNG.")
    return {name: path for name, path in files.items() if name in pictures}, annotations


def _without_previews(entries: Sequence[Entry], folder: Path, findings: Findings) -> list[Entry]:
    """Leaves out the plain images among annotated slides, which are usually previews or masks."""
    images = [entry.id for entry in entries if not (entry.annotations or entry.whole_slide)]
    if not images or not any(entry.annotations and is_slide_file(entry.path) for entry in entries):
        return list(entries)
    findings.passed_over["images in a folder of slides"] += len(images)
    findings.note(
        folder,
        f"holds annotated slides, so its plain images ({some(images)}) are not samples. To use "
        "both, list them in a manifest.",
    )
    return [entry for entry in entries if entry.annotations or entry.whole_slide]
