import numpy as np
import pytest

from tfbach.errors import TfbachError
from tfbach.imaging.colour import to_rgb


@pytest.mark.parametrize("dtype", ["<u2", ">u2"])
def test_every_16_bit_value_is_scaled_and_rounded(dtype):
    values = np.arange(65536).reshape(256, 256)
    assert np.array_equal(to_rgb(values.astype(dtype))[..., 2], np.rint(values / 257))


def test_every_alpha_is_laid_over_white():
    grey, alpha = np.indices((256, 256))
    expected = np.rint(grey * alpha / 255 + 255 - alpha)
    assert np.array_equal(to_rgb(np.dstack([grey, alpha]).astype(np.uint8))[..., 0], expected)


@pytest.mark.parametrize("convert", [lambda a: a / 255, np.float32, np.int64, np.ndarray.tolist])
def test_arrays_of_other_types_give_the_same_pixels(texture, convert):
    result = to_rgb(convert(texture[:20, :30]))
    assert result.dtype == np.uint8
    assert np.array_equal(result, texture[:20, :30])


@pytest.mark.parametrize("value", [-0.5, 1.5, 300, np.nan])
def test_values_with_no_known_white_are_refused(value):
    with pytest.raises(TfbachError, match="white is unknown"):
        to_rgb(np.full((4, 4), value))


@pytest.mark.parametrize("shape", [(5,), (3, 20, 20), (2, 8, 8, 3), (0, 8, 3)])
def test_other_shapes_are_refused(shape):
    with pytest.raises(TfbachError, match="not an image"):
        to_rgb(np.zeros(shape, np.uint8))
