"""ASAP XML: annotations, each in at most one group."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

import numpy as np

from tfbach.imaging.annotations.marks import (
    LINES,
    POINTS,
    Mark,
    Outline,
    coordinates,
    enclosed,
    xml_coordinates,
)

_NOT_AREAS = {"Dot": POINTS, "PointSet": POINTS, "Measurement": LINES}
_STEPS = 8


def read_asap(root: Element) -> Iterator[Mark]:
    """Yields a mark for each annotation, labelled by its group."""
    for annotation in root.iter("Annotation"):
        kind = annotation.get("Type", "")
        if kind in _NOT_AREAS:
            yield _NOT_AREAS[kind]
            continue
        vertices = list(annotation.iter("Coordinate"))
        order = coordinates((vertex.get("Order", 0), 0) for vertex in vertices)[:, 0]
        points = xml_coordinates(vertices)[np.argsort(order, kind="stable")]
        area = enclosed(_spline(points) if kind == "Spline" else points)
        group = annotation.get("PartOfGroup", "")
        yield Outline(annotation.get("Name", ""), "" if group == "None" else group, area)


def _spline(points: np.ndarray) -> np.ndarray:
    """Samples the closed centripetal Catmull-Rom curve through the points, the kind ASAP draws."""
    start = points[np.linalg.norm(points - np.roll(points, 1, axis=0), axis=1) > 0]
    end = np.roll(start, -1, axis=0)
    span = np.sqrt(np.linalg.norm(end - start, axis=1, keepdims=True))
    slope = (end - start) / span
    last_span, last_slope = np.roll(span, 1, axis=0), np.roll(slope, 1, axis=0)
    tangent = (slope * last_span + last_slope * span) / (span + last_span)
    leave, arrive = start + tangent * span / 3, end - np.roll(tangent, -1, axis=0) * span / 3
    t = np.arange(_STEPS) / _STEPS
    bezier = np.stack([(1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t**2 * (1 - t), t**3], axis=1)
    return (bezier @ np.stack([start, leave, arrive, end], axis=1)).reshape(-1, 2)
