"""What the reader of each format yields: outlines, and the names of things that are not."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from tfbach.errors import TfbachError
from tfbach.imaging.outlines import repaired

POINTS = "points"
LINES = "rulers, arrows and lines"

# Far beyond any slide, and small enough for an outline's moments to be exact.
_MAX_COORDINATE = 1e9


@dataclass(frozen=True)
class Outline:
    """An area as its file gives it. An ignored one is no sample, but is not free tissue either."""

    id: str
    label: str
    area: BaseGeometry
    ignored: bool = False


# A string names the kind of an object that is passed over.
Mark = Outline | str


def coordinates(pairs: Iterable[Any]) -> np.ndarray:
    """Returns points as an n × 2 array, and refuses any that is not a pair of finite numbers."""
    return np.array([(_number(pair[0]), _number(pair[1])) for pair in pairs]).reshape(-1, 2)


def xml_coordinates(vertices: Iterable[Element]) -> np.ndarray:
    """Returns the X and Y of each element."""
    return coordinates((vertex.get("X"), vertex.get("Y")) for vertex in vertices)


def _number(value: Any) -> float:
    try:
        # Viewers write the decimal mark of their computer's locale.
        number = float(value.replace(",", ".") if isinstance(value, str) else value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not abs(number) < _MAX_COORDINATE:
        raise TfbachError(f"{value!r} is not a coordinate. Export the annotations again.")
    return number


def enclosed(points: np.ndarray) -> BaseGeometry:
    """Returns the valid area inside a ring of points, which may be empty."""
    return repaired(shapely.Polygon(points)) if len(points) >= 3 else shapely.Polygon()
