"""A map as GeoJSON objects that QuPath imports."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import shapely
from matplotlib.colors import to_rgb
from shapely import affinity
from shapely.geometry.base import BaseGeometry

from tfbach.evaluation.colours import class_colours
from tfbach.evaluation.patch_map import PatchMap


def map_objects(mapped: PatchMap, origin: tuple[int, int], *, tiles: bool) -> Iterator[dict]:
    """Yields an annotation for each connected area of a class. Unfamiliar tissue has none.

    Args:
        mapped: The map.
        origin: The corner of the scanned area, from which QuPath counts.
        tiles: Also yield a tile for each patch, with its probabilities as measurements.
    """
    colours = [[round(255 * c) for c in to_rgb(each)] for each in class_colours(mapped.classes)]

    def item(kind: str, area: BaseGeometry, number: int, measurements: dict) -> dict[str, Any]:
        moved = shapely.orient_polygons(affinity.translate(area, -origin[0], -origin[1]))
        return {
            "type": "Feature",
            "geometry": shapely.geometry.mapping(moved),
            "properties": {
                "objectType": kind,
                "classification": {"name": mapped.classes[number], "color": colours[number]},
                "measurements": {name: float(value) for name, value in measurements.items()},
            },
        }

    for number, outline in enumerate(mapped.outlines):
        for part in (each for each in shapely.get_parts(outline) if each.area):
            cells = _cells_in(part, mapped.side)
            measurements = {
                "Mean probability": mapped.probabilities[cells][:, number].mean(),
                "Share for review": mapped.review[cells].mean(),
            }
            if mapped.positive is not None:
                measurements["Share positive"] = mapped.positive[cells].mean()
            yield item("annotation", part, number, measurements)
    for row, col in np.argwhere(mapped.labels >= 0) if tiles else ():
        corners = np.multiply([col, row, col + 1, row + 1], mapped.side)
        chances = zip(mapped.classes, mapped.probabilities[row, col], strict=True)
        measurements = {f"Probability of {name}": round(float(p), 4) for name, p in chances}
        measurements["For review"] = mapped.review[row, col]
        for name, values in (("Attention", mapped.attention), ("Positive", mapped.positive)):
            measurements |= {} if values is None else {name: values[row, col]}
        box = shapely.box(*np.minimum(corners, mapped.size[::-1] * 2))
        yield item("tile", box, mapped.labels[row, col], measurements)


def _cells_in(part: shapely.Polygon, side: float) -> tuple[np.ndarray, np.ndarray]:
    left, top, right, bottom = np.divide(part.bounds, side)
    rows, cols = np.mgrid[round(top) : np.ceil(bottom - 1e-9), round(left) : np.ceil(right - 1e-9)]
    # Near its corner, as a cell at the slide's edge may not reach to its own centre.
    inside = shapely.intersects_xy(part, (cols + 1e-9) * side, (rows + 1e-9) * side)
    return rows[inside].astype(int), cols[inside].astype(int)
