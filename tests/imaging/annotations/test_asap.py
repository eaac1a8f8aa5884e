import math

import numpy as np
import pytest
import shapely

from tfbach.errors import TfbachError


def annotation(points, kind="Polygon", group="None", order=None):
    coordinates = "".join(
        f'<Coordinate Order="{i}" X="{points[i][0]}" Y="{points[i][1]}"/>'
        for i in order or range(len(points))
    )
    return (
        f'<ASAP_Annotations><Annotations><Annotation Name="A" Type="{kind}" PartOfGroup="{group}">'
        f"<Coordinates>{coordinates}</Coordinates></Annotation></Annotations></ASAP_Annotations>"
    )


def test_vertices_follow_their_order_and_may_have_decimal_commas(read):
    points = [(0, 0), ("10,5", 0), ("10,5", 2), (0, 2)]
    (region,) = read(annotation(points, group="Tumor", order=[0, 2, 1, 3])).regions
    assert (region.id, region.label, region.outline.area) == ("A", "Tumor", 21)


def test_a_spline_curves_through_its_points(read):
    angles = np.radians([0, 45, 45, 80, 135, 180, 230, 270, 315, 0])
    points = 100 * np.column_stack([np.cos(angles), np.sin(angles)])
    (region,) = read(annotation(points, "Spline")).regions
    assert region.label is None
    assert region.outline.area == pytest.approx(math.pi * 100**2, rel=0.02)
    assert shapely.distance(region.outline.exterior, shapely.points(points)).max() < 1e-9


@pytest.mark.parametrize(
    ("kind", "count", "reason"),
    [
        ("PointSet", 3, "points"),
        ("Measurement", 2, "rulers, arrows and lines"),
        *(("Spline", count, "outlines with no area") for count in (0, 1, 2)),
    ],
)
def test_what_has_no_area_is_counted(read, kind, count, reason):
    found = read(annotation([(0, 0), (9, 0), (9, 9)][:count], kind))
    assert (found.regions, found.passed_over) == ((), {reason: 1})


def test_the_outer_element_may_be_missing(read):
    whole = annotation([(0, 0), (9, 0), (9, 9)], group="Tumor")
    bare = whole.removeprefix("<ASAP_Annotations>").removesuffix("</ASAP_Annotations>")
    assert read(bare) == read(whole)


def test_a_long_outline_may_cross_itself_but_not_be_a_tangle(read):
    angles = np.linspace(0, 2 * np.pi, 1000)
    eight = 100 * np.column_stack([np.cos(angles), np.sin(2 * angles)])
    (region,) = read(annotation(eight)).regions
    assert region.outline.area == pytest.approx(100**2 * 8 / 3, rel=1e-3)
    with pytest.raises(TfbachError, match="vertices are in order"):
        read(annotation(np.random.default_rng(0).permutation(eight)))
