import json

import pytest
import shapely
from shapely.geometry import mapping

SQUARE = shapely.box(0, 0, 10, 10)


def feature(geometry=SQUARE, id=None, **properties):
    return {"type": "Feature", "id": id, "geometry": mapping(geometry), "properties": properties}


@pytest.fixture
def parse(read):
    return lambda content: read(json.dumps(content), "a.geojson")


@pytest.mark.parametrize(
    "content",
    [
        {"type": "FeatureCollection", "features": [feature()]},
        [feature(id="PathAnnotationObject")],
        feature(),
        mapping(SQUARE),
        feature(shapely.force_3d(SQUARE)),
        feature(shapely.GeometryCollection([SQUARE, shapely.Point(50, 50)])),
        feature(objectType="tmaCore", childObjects=[feature()]),
        feature(type="root", children=[feature()]),
        feature(objectType="PathRootObject", childObjects=[feature(type="lesion")]),
    ],
)
def test_every_wrapping_gives_the_same_region(parse, content):
    (region,) = parse(content).regions
    assert (region.id, region.label) == ("1", None)
    assert region.outline.equals(SQUARE)


@pytest.mark.parametrize(
    ("properties", "label"),
    [
        ({"classification": {"name": "Tumor"}, "name": "Left"}, "Tumor"),
        ({"classification": {"names": ["Tumor", "Positive"]}}, "Tumor: Positive"),
        ({"classification": "Tumor"}, "Tumor"),
        ({"classification": "Tumor\ud83d"}, "Tumor?"),
        ({"classification": None, "name": "Left"}, None),
    ],
)
def test_the_label_is_the_classification(parse, properties, label):
    assert parse(feature(**properties)).regions[0].label == label


def test_lobes_and_holes_are_one_region(parse):
    lobes = (SQUARE - shapely.box(2, 2, 4, 4)) | shapely.box(50, 50, 51, 51)
    (region,) = parse(feature(lobes)).regions
    assert region.outline.equals(lobes)


def test_other_objects_are_counted(parse):
    found = parse(
        [
            feature(classification={"name": "Ignore*"}),
            feature(objectType="cell"),
            feature(id="PathCellObject"),
            feature(object_type="detection"),
            feature(shapely.MultiPoint([(0, 0), (1, 1), (1, 0)])),
            feature(shapely.LineString([(0, 0), (1, 1), (1, 0)])),
        ]
    )
    assert (found.regions, [r.label for r in found.ignored]) == ((), ["Ignore*"])
    assert found.passed_over == {
        "outlines of ignored classes": 1,
        "cell detections": 2,
        "detections": 1,
        "points": 1,
        "rulers, arrows and lines": 1,
    }
