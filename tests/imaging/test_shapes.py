import pytest

from tfbach.imaging.shapes import grid_shape, plausible_mpp, scaled_size, zoom


@pytest.mark.parametrize("value", [None, "", "n/a", float("nan"), 0, -0.5, 0.00499, 352.8])
def test_impossible_pixel_sizes_are_missing(value):
    assert plausible_mpp(value) is None


def test_possible_pixel_sizes_are_kept():
    assert [plausible_mpp(value) for value in (0.05, "0.42", 20)] == [0.05, 0.42, 20]


@pytest.mark.parametrize(
    ("mpp", "scale", "expected"),
    [
        (None, 0.5, 1),
        (0.5, None, 1),
        (0.55, 0.5, 1),
        (0.45, 0.5, 1),
        (0.42, 0.5, 0.84),
        (1, 0.5, 2),
    ],
)
def test_only_input_far_from_the_scale_is_resampled(mpp, scale, expected):
    assert zoom(mpp, scale) == pytest.approx(expected)


def test_grids_cover_the_image():
    assert grid_shape((1536, 2048)) == (6, 8)
    assert grid_shape((1, 257)) == (1, 2)
    assert scaled_size((1, 1001), 0.25) == (1, 250)
