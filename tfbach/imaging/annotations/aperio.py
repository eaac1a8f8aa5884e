"""Aperio ImageScope XML: layers of regions."""

import re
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

_ANALYSIS_LAYER = "3"
_SHAPES = {"1": "Rectangle", "2": "Ellipse", "3": "Line", "4": "Line", "5": "Points"}
_NUMBER = re.compile(r"[-+]?[\d.,]+([eE][-+]?\d+)?|[-+]?(nan|inf)", re.IGNORECASE)


def read_aperio(root: Element) -> Iterator[Mark]:
    """Yields the marks of every layer, with negative regions cut out of that layer's outlines."""
    for layer in root.iter("Annotation"):
        yield from with_negatives_cut_out(_marks(layer))


def _marks(layer: Element) -> Iterator[tuple[Element, Mark]]:
    layer_label = _layer_label(layer)
    for region in layer.iter("Region"):
        # An analysis copies the outlines that it ran on into a layer of its own.
        area = "analysis results" if layer.get("Type") == _ANALYSIS_LAYER else _area(region)
        label = region.get("Text", "").strip() or _attribute_value(region) or layer_label
        yield region, area if isinstance(area, str) else Outline(region.get("Id", ""), label, area)


def _area(region: Element) -> BaseGeometry | str:
    points = xml_coordinates(region.iter("Vertex"))
    # Converters from QuPath name the shape in GeoShape, and use Type to number the classes.
    shape = region.get("GeoShape") or _SHAPES.get(region.get("Type", ""))
    if shape == "Points":
        return POINTS
    return LINES if shape in ("Line", "Polyline") else shape_area(shape, points)


def _attribute_value(element: Element) -> str:
    """Returns the first value that is a word. Numbers there are measurements."""
    values = (item.get("Value", "").strip() for item in element.iterfind("Attributes/Attribute"))
    return next((value for value in values if value and not _NUMBER.fullmatch(value)), "")


def _layer_label(layer: Element) -> str:
    # A new layer has one empty attribute named "Description". Some users type the class over that.
    renamed = [
        a.get("Name", "") for a in layer.iterfind("Attributes/Attribute") if not a.get("Value")
    ]
    names = (name.strip() for name in [layer.get("Name", ""), _attribute_value(layer), *renamed])
    return next((name for name in names if not DEFAULT_LAYER_NAME.fullmatch(name)), "")
