"""QuPath GeoJSON: a feature collection, a bare list or a single feature."""

from collections.abc import Iterator
from typing import Any

import shapely
from shapely.geometry.base import BaseGeometry

from tfbach.errors import TfbachError
from tfbach.imaging.annotations.marks import LINES, POINTS, Mark, Outline, coordinates, enclosed
from tfbach.imaging.outlines import polygons

_NOT_AREAS = {"Point": POINTS, "MultiPoint": POINTS, "LineString": LINES, "MultiLineString": LINES}
_AREAS = ("Polygon", "MultiPolygon", "GeometryCollection")
_NOT_ANNOTATIONS = {
    "cell": "cell detections",
    "detection": "detections",
    "tile": "tiles",
    "tmaCore": "TMA cores",
    "tma_core": "TMA cores",
    "root": "root objects",
}
_TYPE_KEYS = ("objectType", "object_type", "type")
# Before version 0.3, a feature's id held its type, under these names.
_OLD_TYPES = {
    "PathAnnotationObject": "annotation",
    "PathCellObject": "cell",
    "PathDetectionObject": "detection",
    "PathTileObject": "tile",
    "TMACoreObject": "tmaCore",
    "PathRootObject": "root",
}


def read_qupath(node: Any) -> Iterator[Mark]:
    """Yields a mark for each object in parsed GeoJSON, nested ones included."""
    match node:
        case list():
            for item in node:
                yield from read_qupath(item)
        case {"features": list(features)}:
            yield from read_qupath(features)
        case {"geometry": _} | {"type": "Feature"}:
            properties = node.get("properties") or {}
            yield _mark(node, properties)
            children = properties.get("childObjects", properties.get("children"))
            if isinstance(children, list):
                yield from read_qupath(children)
        case {"type": str(kind)} if kind in _AREAS or kind in _NOT_AREAS:
            yield _mark({"geometry": node}, {})
        case _:
            raise TfbachError("It is JSON, but not GeoJSON. Export it from QuPath as GeoJSON.")


def _mark(feature: dict[str, Any], properties: dict[str, Any]) -> Mark:
    name = "" if feature.get("id") is None else _text(feature["id"])
    stated = next((str(properties[key]) for key in _TYPE_KEYS if properties.get(key)), "")
    kind = _OLD_TYPES.get(stated or name, stated)
    if kind in _NOT_ANNOTATIONS:
        return _NOT_ANNOTATIONS[kind]
    geometry = feature.get("geometry") or {"type": "Polygon", "coordinates": []}
    if geometry["type"] in _NOT_AREAS:
        return _NOT_AREAS[geometry["type"]]
    classes = _classes(properties.get("classification"))
    return Outline(
        id="" if name in _OLD_TYPES else name,
        label=": ".join(classes),
        area=polygons(shapely.union_all(list(_areas(geometry)))),
        ignored=any(part.endswith("*") for part in classes),
    )


def _classes(classification: Any) -> list[str]:
    """Returns a class's name, or the names that a derived class such as "Tumor: Positive" joins."""
    if isinstance(classification, dict):
        classification = classification.get("names") or classification.get("name")
    names = classification if isinstance(classification, list) else [classification]
    return [_text(name) for name in names if name is not None]


def _text(value: Any) -> str:
    # JSON can escape half of a character, which could not be written to any output.
    return str(value).strip().encode(errors="replace").decode()


def _areas(geometry: dict[str, Any]) -> Iterator[BaseGeometry]:
    match geometry["type"]:
        case "Polygon":
            yield _polygon(geometry["coordinates"])
        case "MultiPolygon":
            yield from map(_polygon, geometry["coordinates"])
        case "GeometryCollection":
            for part in geometry["geometries"]:
                yield from _areas(part)
        case kind if kind not in _NOT_AREAS:
            raise TfbachError(f"{kind!r} is not a GeoJSON geometry. Export the annotations again.")


def _polygon(rings: list[Any]) -> BaseGeometry:
    shell, *holes = (enclosed(coordinates(ring)) for ring in rings or [[]])
    return shell - shapely.union_all(holes) if holes else shell
