import math

import pytest


def square(low, high):
    return [(low, low), (high, low), (high, high), (low, high)]


def region(points, inner="", **attributes):
    named = " ".join(f'{name}="{value}"' for name, value in attributes.items())
    vertices = "".join(f'<Vertex X="{x}" Y="{y}"/>' for x, y in points)
    return f"<Region {named}>{inner}<Vertices>{vertices}</Vertices></Region>"


def layer(*regions, name="", inner=""):
    return f'<Annotation Name="{name}">{inner}<Regions>{"".join(regions)}</Regions></Annotation>'


def attribute(name, value):
    return f'<Attributes><Attribute Name="{name}" Id="0" Value="{value}"/></Attributes>'


def document(*layers):
    return f"<Annotations>{''.join(layers)}</Annotations>"


@pytest.mark.parametrize(
    ("own", "inherited", "label"),
    [
        ({"Text": " Benign "}, {"name": "Tumour"}, "Benign"),
        ({"Text": "3"}, {}, "3"),
        ({"Text": "", "inner": attribute(1, "Benign")}, {"name": "Tumour"}, "Benign"),
        ({"inner": attribute(1, "1.5e+006")}, {}, None),
        ({}, {"name": "Tumour"}, "Tumour"),
        ({}, {"name": "Layer 1", "inner": attribute("Description", "Stroma")}, "Stroma"),
        ({}, {"inner": attribute("Stroma", "")}, "Stroma"),
        ({}, {"name": "Layer 2", "inner": attribute("Description", "")}, None),
    ],
)
def test_the_label_is_found_wherever_it_is_kept(read, own, inherited, label):
    assert read(document(layer(region(square(0, 9), **own), **inherited))).regions[0].label == label


def test_two_corners_make_an_ellipse_or_a_rectangle_but_not_a_ruler(read):
    shapes = [region([(300, 100), (100, 200)], Type=kind) for kind in (2, 1, 3, 4)]
    found = read(document(layer(*shapes, region(square(0, 9), Type=5), region([]))))
    areas = [r.outline.area for r in found.regions]
    assert areas == pytest.approx([math.pi * 100 * 50, 200 * 100], rel=1e-3)
    assert found.passed_over == {
        "rulers, arrows and lines": 2,
        "points": 1,
        "outlines with no area": 1,
    }


def test_a_negative_region_is_a_hole_in_its_own_layer_only(read):
    hole, stray = (region(square(*span), NegativeROA=1) for span in [(20, 60), (200, 300)])
    outer, island = region(square(0, 100)), region(square(30, 40))
    found = read(document(layer(hole, outer, island, stray), layer(outer)))
    assert [r.outline.area for r in found.regions] == [8400, 100, 10_000]
    assert found.passed_over == {"negative regions outside any outline": 1}


@pytest.mark.parametrize(
    ("points", "area"),
    [
        ([(0, 0), (10, 10), (10, 0), (0, 10)], 50),
        (square(0, 10) + square(0, 10), 100),
        ([(0, 0), (10, 0), (10, 6), (4, 6), (4, 4), (6, 4), (6, 10), (0, 10)], 84),
    ],
)
def test_an_outline_that_crosses_itself_keeps_its_lobes_and_loops(read, points, area):
    (repaired,) = read(document(layer(region(points)))).regions
    assert repaired.outline.is_valid
    assert repaired.outline.area == pytest.approx(area)


@pytest.mark.parametrize(("ids", "expected"), [("49", "49"), ("44", "12"), (["", "9"], "12")])
def test_ids_are_the_files_own_only_if_unique(read, ids, expected):
    found = read(document(*(layer(region(square(0, 9), Id=name)) for name in ids)))
    assert [r.id for r in found.regions] == list(expected)
