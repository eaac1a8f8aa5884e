"""Outlines that mark what is not part of a lesion, and are cut out of the outlines around them."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from xml.etree.ElementTree import Element

import shapely
from shapely.geometry.base import BaseGeometry

from tfbach.imaging.annotations.marks import Mark, Outline
from tfbach.imaging.outlines import polygons

_EXCLUSION_LABELS = frozenset({"exclusion", "exclusions"})
_CAMELYON16_TUMOUR, _CAMELYON16_EXCLUSION = frozenset({"_0", "_1"}), "_2"
_CAMELYON17_TUMOUR, _CAMELYON17_EXCLUSION = "metastases", "normal"


def with_negatives_cut_out(regions: Iterable[tuple[Element, Mark]]) -> Iterator[Mark]:
    """Yields a layer's marks less its negative regions, and counts those that cut nothing.

    Args:
        regions: Each `Region` of an Aperio or HALO layer, with the mark that it draws.
    """
    outlines, negatives = [], []
    for region, mark in regions:
        if not isinstance(mark, Outline):
            yield mark
        elif region.get("NegativeROA") == "1":
            negatives.append(mark.area)
        else:
            outlines.append(mark)
    cut, unused = _cut_out(outlines, negatives)
    yield from cut
    yield from ["negative regions outside any outline"] * unused


def with_exclusions_cut_out(outlines: list[Outline]) -> tuple[list[Outline], list[Outline]]:
    """Separates a file's exclusions, known by their label, and cuts them out of its other outlines.

    Returns:
        The other outlines, and the exclusions.
    """
    labels = {_label(outline) for outline in outlines} - _EXCLUSION_LABELS - {""}
    excluded = set(_EXCLUSION_LABELS)
    # Other cohorts may have classes of these names, so they count only where no other is used.
    if labels <= {*_CAMELYON16_TUMOUR, _CAMELYON16_EXCLUSION, "tumor"}:
        excluded.add(_CAMELYON16_EXCLUSION)
        # The test slides of CAMELYON16 call the same class Tumor.
        outlines = [
            replace(outline, label="Tumor") if _label(outline) in _CAMELYON16_TUMOUR else outline
            for outline in outlines
        ]
    elif labels == {_CAMELYON17_TUMOUR, _CAMELYON17_EXCLUSION}:
        excluded.add(_CAMELYON17_EXCLUSION)
    exclusions = [outline for outline in outlines if _label(outline) in excluded]
    others = [outline for outline in outlines if _label(outline) not in excluded]
    return _cut_out(others, [outline.area for outline in exclusions])[0], exclusions


def _label(outline: Outline) -> str:
    return outline.label.strip().lower()


def _cut_out(outlines: list[Outline], holes: list[BaseGeometry]) -> tuple[list[Outline], int]:
    """Returns the outlines less the holes, and the number of holes that touch none of them."""
    tree = shapely.STRtree(holes)
    unused = set(range(len(holes)))
    cut = []
    for outline in outlines:
        # An outline wholly inside a hole is an island drawn in that hole.
        near = tree.query(outline.area, predicate="intersects")
        own = [index for index in near if not holes[index].covers(outline.area)]
        unused.difference_update(own)
        if own:
            area = outline.area - shapely.union_all(tree.geometries[own])
            outline = replace(outline, area=polygons(area))
        cut.append(outline)
    return cut, len(unused)
