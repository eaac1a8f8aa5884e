"""Indica Labs HALO XML (`.annotations`): named layers of regions, in pixels."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

from shapely.geometry.base import BaseGeometry

from tfbach.imaging.annotations.holes import with_negatives_cut_out
from tfbach.imaging.annotations.marks import (
    DEFAULT_LAYER_NAME,
    LINES,
    POINTS,
    Mark,
    Outline,
    shape_area,
    xml_coordinates,
)


def read_halo(root: Element) -> Iterator[Mark]:
    """Yields the marks of every layer, with negative regions cut out of that layer's outlines."""
    for layer in root.iter("Annotation"):
        name = layer.get("Name", "").strip()
        label = "" if DEFAULT_LAYER_NAME.fullmatch(name) else name
        areas = ((region, _area(region)) for region in layer.iter("Region"))
        yield from with_negatives_cut_out(
            (region, area if isinstance(area, str) else Outline("", label, area))
            for region, area in areas
        )


def _area(region: Element) -> BaseGeometry | str:
    points = xml_coordinates(region.iter("V"))
    shape = region.get("Type")
    if shape == "Pin":
        return POINTS
    # End caps are the handles that HALO shows on a pen stroke which has not been closed.
    is_open = region.get("HasEndcaps") == "1" and (points[:1] != points[-1:]).any()
    if shape == "Ruler" or (shape == "Polygon" and is_open):
        return LINES
    return shape_area(shape, points)
