"""The plane geometry of outlines. x runs to the right and y runs down."""

import math

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

# Second moments that differ by less than this share belong to a square or a circle.
_NO_AXIS = 1e-4


def polygons(geometry: BaseGeometry) -> BaseGeometry:
    """Returns the parts of a valid geometry that have an area, as a polygon or multipolygon."""
    parts = shapely.get_parts(shapely.get_parts(geometry))
    parts = parts[shapely.area(parts) > 0]
    return parts[0] if len(parts) == 1 else shapely.MultiPolygon(list(parts))


def repaired(outline: BaseGeometry) -> BaseGeometry:
    """Returns a valid outline. One that crosses itself keeps every lobe and every loop."""
    return polygons(shapely.make_valid(outline, method="structure", keep_collapsed=False))


def major_axis(outline: BaseGeometry) -> float:
    """Returns the angle of the enclosed area's major axis, anticlockwise as seen on screen.

    The angle is in degrees, above −90 and up to 90. A shape with no major axis counts as upright.
    """
    rings = shapely.get_rings(shapely.get_parts(shapely.orient_polygons(outline)))
    points, ring = shapely.get_coordinates(rings, return_index=True)
    points -= shapely.get_coordinates(outline.centroid)
    edge = ring[:-1] == ring[1:]
    (x0, y0), (x1, y1) = points[:-1][edge].T, points[1:][edge].T
    # Green's theorem gives the mask's moments with no mask. Holes wind the other way and subtract.
    cross = x0 * y1 - x1 * y0
    xx = np.sum(cross * (x0 * x0 + x0 * x1 + x1 * x1))
    yy = np.sum(cross * (y0 * y0 + y0 * y1 + y1 * y1))
    twice_xy = np.sum(cross * (2 * x0 * y0 + x0 * y1 + x1 * y0 + 2 * x1 * y1))
    if math.hypot(xx - yy, twice_xy) <= _NO_AXIS * (xx + yy):
        return 90.0
    # Rounded, or noise would decide whether an upright shape is turned by 0° or by 180°.
    angle = round(math.degrees(math.atan2(-twice_xy, xx - yy)) / 2, 6)
    return 90.0 if angle == -90 else angle
