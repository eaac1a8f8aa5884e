"""Decides which listed files are slides whose tissue is one sample."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from math import prod
from pathlib import Path
from typing import TYPE_CHECKING

from tfbach.cohort.reading.entries import Entry, Findings
from tfbach.cohort.reading.folders import without_previews_of
from tfbach.cohort.reading.pairing import is_slide_file
from tfbach.errors import TfbachError
from tfbach.imaging.feature_files import has_feature_suffix
from tfbach.imaging.images import MAX_PIXELS
from tfbach.imaging.slides import open_slide
from tfbach.phrases import some

if TYPE_CHECKING:
    from tfbach.config import Settings

# A tiled TIFF up to this side is a patch that was cut from a slide.
LARGEST_TILE = 512
_FILES_TRIED = 25


def with_whole_slides(
    entries: Sequence[Entry], folder: Path | None, settings: Settings, findings: Findings
) -> list[Entry]:
    """Marks the slides whose tissue is a sample.

    By default those are the slides with no outlines, except in a folder that has outlined slides
    or mostly photos. A tiled TIFF counts as a slide where most files are slides.

    Args:
        entries: With their annotation files.
        folder: DATA, if it is a folder. Plain images among its whole slides are passed over.
        settings: `whole_slides` replaces the default, and `mpp` is used.
        findings: Gets what is passed over.
    """
    stated = settings.whole_slides
    bare = [e for e in entries if (stated or not e.annotations) and not has_feature_suffix(e.path)]
    if stated is False or (folder and not stated and any(e.annotations for e in entries)):
        return list(entries)
    if stated or _mostly_slides(bare, settings.mpp):
        slides = {entry.path for entry in bare if is_slide_file(entry.path)}
    else:
        slides = set() if folder else {entry.path for entry in bare if entry.whole_slide}
    marked = [
        replace(e, whole_slide=True, as_tissue=True)
        if e.path in slides and (stated or not e.annotations)
        else e
        for e in entries
    ]
    if not (folder and slides):
        return marked
    if images := [entry.id for entry in marked if not entry.as_tissue]:
        findings.passed_over["images in a folder of slides"] += len(images)
        findings.note(
            folder,
            f"holds whole slides, so its plain images ({some(images)}) are not samples. To use "
            "both, list them in a manifest.",
        )
    return [entry for entry in marked if entry.as_tissue]


def _mostly_slides(entries: Sequence[Entry], mpp: float | None) -> bool:
    """Tells by a few of the files, since a cohort may have 100,000 TIFFs."""
    paths = {*without_previews_of([e.path for e in entries if e.whole_slide], entries)}
    own = [entry for entry in entries if entry.whole_slide or entry.path in paths]
    tried = own[:: len(own) // _FILES_TRIED + 1]
    slides = [entry for entry in tried if entry.whole_slide or _is_scan(entry, mpp)]
    others = without_previews_of([e.path for e in slides], [e for e in tried if e not in slides])
    return len(slides) >= max(1, len(others))


def _is_scan(entry: Entry, mpp: float | None) -> bool:
    """Tells a scan from a photo that was saved in tiles: it has a pixel size or a pyramid."""
    with suppress(TfbachError):
        if is_slide_file(entry.path):
            with open_slide(entry.path) as slide:
                large = slide.levels > 1 or prod(slide.size) > MAX_PIXELS
                scaled = bool(slide.mpp or entry.mpp or mpp)
                return (large or scaled) and max(slide.size) > LARGEST_TILE
    return False
