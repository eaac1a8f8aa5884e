"""Aperio ImageScope XML: layers of regions."""

import re
from collections.abc import Iterator
from dataclasses import replace
from xml.etree.ElementTree import Element

import numpy as np
import shapely
from shapely import affinity
from shapely.geometry.base import BaseGeometry

from tfbach.imaging.annotations.marks import LINES, POINTS, Mark, Outline, enclosed, xml_coordinates
from tfbach.imaging.outlines import polygons

_ANALYSIS_LAYER = "3"
_SHAPES = {"1": "Rectangle", "2": "Ellipse", "3": "Line", "4": "Line", "5": "Points"}
_DEFAULT_NAME = re.compile(r"(Layer\s*\d*|Description)?", re.IGNORECASE)
_NUMBER = re.compile(r"[-+]?[\d.,]+([eE][-+]?\d+)?|[-+]?(nan|inf)", re.IGNORECASE)


def read_aperio(root: Element) -> Iterator[Mark]:
    """Yields the marks of every layer, with negative regions cut out of that layer's outlines."""
    for layer in root.iter("Annotation"):
        layer_label = _layer_label(layer)
        outlines, negatives = [], []
        for region in layer.iter("Region"):
            # An analysis copies the outlines that it ran on into a layer of its own.
            area = "analysis results" if layer.get("Type") == _ANALYSIS_LAYER else _area(region)
            if isinstance(area, str):
                yield area
            elif region.get("NegativeROA") == "1":
                negatives.append(area)
            else:
                label = region.get("Text", "").strip() or _attribute_value(region) or layer_label
                outlines.append(Outline(region.get("Id", ""), label, area))
        yield from _cut_out(outlines, negatives)


def _area(region: Element) -> BaseGeometry | str:
    points = xml_coordinates(region.iter("Vertex"))
    # Converters from QuPath name the shape in GeoShape, and use Type to number the classes.
    shape = region.get("GeoShape") or _SHAPES.get(region.get("Type", ""))
    if shape == "Points" or len(points) == 1:
        return POINTS
    if shape == "Ellipse" and len(points) in (2, 4):
        low, high = points.min(axis=0), points.max(axis=0)
        circle = shapely.Point((low + high) / 2).buffer(1, quad_segs=32)
        return polygons(affinity.scale(circle, *(high - low) / 2))
    if shape == "Rectangle" and len(points) == 2:
        return polygons(shapely.box(*np.sort(points, axis=0).flat))
    return LINES if shape in ("Line", "Polyline") or len(points) == 2 else enclosed(points)


def _attribute_value(element: Element) -> str:
    """Returns the first value that is a word. Numbers there are measurements."""
    values = (item.get("Value", "").strip() for item in element.iterfind("Attributes/Attribute"))
    return next((value for value in values if value and not _NUMBER.fullmatch(value)), "")


def _layer_label(layer: Element) -> str:
    # A layer's class is also typed over "Description", the name of its one empty attribute.
    renamed = [
        a.get("Name", "") for a in layer.iterfind("Attributes/Attribute") if not a.get("Value")
    ]
    names = (name.strip() for name in [layer.get("Name", ""), _attribute_value(layer), *renamed])
    return next((name for name in names if not _DEFAULT_NAME.fullmatch(name)), "")


def _cut_out(outlines: list[Outline], negatives: list[BaseGeometry]) -> Iterator[Mark]:
    tree = shapely.STRtree(negatives)
    unused = set(range(len(negatives)))
    for outline in outlines:
        # An outline wholly inside a negative region is an island drawn in that hole.
        near = tree.query(outline.area, predicate="intersects")
        holes = [index for index in near if not negatives[index].covers(outline.area)]
        unused.difference_update(holes)
        if holes:
            area = outline.area - shapely.union_all(tree.geometries[holes])
            outline = replace(outline, area=polygons(area))
        yield outline
    yield from ["negative regions outside any outline"] * len(unused)
