"""Gives each slide or image its annotation file, and names the files that go unread."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from tfbach.cohort.names import gathered
from tfbach.cohort.reading.annotation_files import (
    FOREIGN_SUFFIXES,
    AnnotationFinder,
    is_annotation_folder,
)
from tfbach.cohort.reading.entries import Entry, Findings
from tfbach.errors import TfbachError
from tfbach.imaging.annotations.reader import read_annotations
from tfbach.imaging.feature_files import has_feature_suffix
from tfbach.imaging.images import IMAGE_SUFFIXES
from tfbach.imaging.slides import SLIDE_SUFFIXES, is_slide
from tfbach.phrases import some

# Files with these suffixes often hold something else, such as a scanner's metadata.
_GENERAL_SUFFIXES = frozenset({".json", ".xml", ".zip"})
_LAST_CHOICES = _GENERAL_SUFFIXES - {".xml"}


def is_only_slide_format(path: Path) -> bool:
    """Tells whether the suffix is one that slides have and plain images do not."""
    suffix = path.suffix.lower()
    return suffix in SLIDE_SUFFIXES and suffix not in IMAGE_SUFFIXES


def is_slide_file(path: Path) -> bool:
    """Tells by suffix or content whether a file is a slide, as opposed to a plain image."""
    if path.suffix.lower() in IMAGE_SUFFIXES - SLIDE_SUFFIXES or has_feature_suffix(path):
        return False
    return is_only_slide_format(path) or (path.is_file() and is_slide(path))


def with_annotations(
    entries: Sequence[Entry],
    finder: AnnotationFinder,
    findings: Findings,
    listed: Collection[Path] | None = None,
    *,
    name_orphans: bool = True,
) -> list[Entry]:
    """Fills in each entry's annotation file, or else marks it if it is a slide.

    An entry whose annotation file is in doubt is reported and left out.

    Args:
        entries: Those that already have an annotation file keep it.
        finder: Remembers the folders that it has listed.
        findings: Gets the files in doubt, and those that are there and are not read.
        listed: Every annotation file under DATA, if that is a folder.
        name_orphans: Whether to report files near a slide that are named after no slide.
    """
    taken = {entry.annotations for entry in entries if entry.annotations}
    pictures = {entry.path for entry in entries if not has_feature_suffix(entry.path)}
    near = finder.find(pictures, listed or ())
    given = {entry.path for entry in entries if entry.annotations}
    claims = {path: files for path, files in near.items() if path not in given}
    slide = cache(is_slide_file)
    usable = {
        path: _usable(path, [f for f in files if f not in taken]) for path, files in claims.items()
    }
    chosen = _chosen({path: files for path, files in usable.items() if files}, finder, findings)
    among_outlined = bool(chosen) and listed is not None

    paired = []
    for entry in entries:
        if entry.path in chosen and not entry.annotations:
            paired += [replace(entry, annotations=file) for file in chosen[entry.path][:1]]
        elif entry.annotations:
            paired.append(entry)
        else:
            # A tiled TIFF is a slide among annotated slides, and a large photo anywhere else.
            foreign = any(f.suffix.lower() in FOREIGN_SUFFIXES for f in claims.get(entry.path, ()))
            likely = foreign or among_outlined or _has_no_image_suffix(entry.path)
            paired.append(
                replace(entry, whole_slide=True) if likely and slide(entry.path) else entry
            )

    taken.update(file for files in chosen.values() for file in files)
    contested = {file for path, files in usable.items() if chosen.get(path) == [] for file in files}
    named = {file for files in near.values() for file in files}
    # Where a picture's outlines lie beside it, a namesake outside DATA is no concern of the cohort.
    elsewhere = {
        file
        for path, files in chosen.items()
        if files and files[0].parent == path.parent
        for file in near[path]
        if file.parent != path.parent and file not in (listed or ())
    }
    _report_unread(sorted(named - taken - contested - elsewhere), findings)
    orphans = set(listed or ())
    if name_orphans and listed is None:
        bare = gathered((e.path for e in paired if not e.annotations), lambda path: path.parent)
        for folder, paths in bare.items():
            if (files := finder.orphans(folder)) and any(map(slide, paths)):
                orphans.update(files)
    _report_orphans(sorted(orphans - named - taken), findings)
    for archive, error in finder.errors.items():
        findings.note(archive, error)
    return paired


def _has_no_image_suffix(path: Path) -> bool:
    return path.suffix.lower() not in IMAGE_SUFFIXES and path.exists()


def _usable(picture: Path, files: Sequence[Path]) -> list[Path]:
    """Returns those files of a picture's name that are its outlines, the ones beside it first."""
    slide = is_slide_file(picture)
    beside = [file for file in files if file.parent == picture.parent]
    for near in (beside, [file for file in files if file not in beside]):
        if held := [file for file in near if _holds_outlines(file, slide)]:
            # A plain .json or .zip beside an .xml is usually the scanner's or the archive's.
            return [file for file in held if file.suffix.lower() not in _LAST_CHOICES] or held
    # With nothing else beside a slide, an unreadable .json may be damaged outlines: a fault.
    return [file for file in beside if slide and file.suffix.lower() == ".json"]


def _holds_outlines(file: Path, of_a_slide: bool) -> bool:
    """Tells whether a file is meant as annotations, so that failing to read it is a fault."""
    suffix = file.suffix.lower()
    if suffix in FOREIGN_SUFFIXES:
        return False
    if of_a_slide and suffix not in _LAST_CHOICES:
        return True
    try:
        return bool(read_annotations(file).regions) or of_a_slide
    except TfbachError:
        return suffix not in _GENERAL_SUFFIXES or (
            of_a_slide and is_annotation_folder(file.parent.name)
        )


def _chosen(
    claims: dict[Path, list[Path]], finder: AnnotationFinder, findings: Findings
) -> dict[Path, list[Path]]:
    """Returns the one annotation file of each picture, or an empty list where that is in doubt."""
    chosen = {}
    for file, pictures in gathered(claims, lambda picture: claims[picture][0]).items():
        if len(pictures) > 1:
            # An image with a slide's name is its preview or its mask.
            ranks = {p: (is_slide_file(p), finder.closeness(p, file)) for p in pictures}
            best = max(ranks.values())
            pictures = sorted(picture for picture in pictures if ranks[picture] == best)
        if len(pictures) > 1:
            names = [f"{picture.parent.name}/{picture.name}" for picture in pictures]
            findings.fault(
                file,
                f"could belong to {some(names)}. Put it beside one and name it after that, as "
                f"{pictures[0].name}{file.suffix}, or use a manifest.",
            )
        elif len(files := claims[pictures[0]]) > 1:
            findings.fault(
                pictures[0],
                f"has several annotation files, {some(f'{f.parent.name}/{f.name}' for f in files)}"
                ". Keep one, or give each a row in a manifest.",
            )
        else:
            chosen[pictures[0]] = files
            continue
        chosen.update((picture, []) for picture in pictures)
    return chosen


def _report_unread(files: Iterable[Path], findings: Findings) -> None:
    """Names the files that are named after a picture, and were not taken for its outlines."""
    for foreign, held in gathered(files, lambda f: f.suffix.lower() in FOREIGN_SUFFIXES).items():
        cause = (
            "the format is not supported. Export the outlines as GeoJSON"
            if foreign
            else "no outlines were found there, or another file gives them. If outlines are "
            "meant, export them as GeoJSON, or name the file in a manifest's annotations column"
        )
        findings.note(held[0].name, f"Not read: {some(file.name for file in held)}, as {cause}.")


def _report_orphans(files: Iterable[Path], findings: Findings) -> None:
    orphans = [
        file.name
        for file in files
        if file.suffix.lower() not in _GENERAL_SUFFIXES or _holds_outlines(file, False)
    ]
    if orphans:
        findings.note(
            orphans[0],
            f"Not read: {some(orphans)}, as there is no slide of the same name. Name each "
            "annotation file after its slide, or in a manifest's annotations column.",
        )
