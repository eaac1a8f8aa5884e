import numpy as np
import pytest
import tifffile
from PIL import Image

from tfbach.errors import TfbachError
from tfbach.imaging.images import read_image
from tfbach.imaging.slides import open_slide

PIXELS = np.random.default_rng(0).integers(256, size=(256, 256, 3), dtype=np.uint8)


def lose_a_sector(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2 : len(data) // 2 + 512] = bytes(512)
    path.write_bytes(data)


@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK"])
@pytest.mark.parametrize("suffix", [".jpg", ".tif"])
def test_an_image_that_is_damaged_inside_is_refused(tmp_path, mode, suffix):
    path = tmp_path / f"photo{suffix}"
    Image.fromarray(PIXELS).convert(mode).save(path, compression="jpeg")
    np.testing.assert_allclose(read_image(path), Image.open(path).convert("RGB"), atol=1)
    lose_a_sector(path)
    with pytest.raises(TfbachError, match=r"photo.*is damaged"):
        read_image(path)


@pytest.mark.parametrize("ome", [False, True])
def test_a_tile_that_is_damaged_inside_is_refused(tmp_path, ome):
    path = tmp_path / "slide.tif"
    tifffile.imwrite(path, PIXELS, tile=(256, 256), compression="jpeg", ome=ome)
    with open_slide(path) as slide:
        assert slide.thumbnail(256).shape == PIXELS.shape
    lose_a_sector(path)
    with open_slide(path) as slide, pytest.raises(TfbachError, match=r"slide\.tif"):
        slide.thumbnail(256)


def test_zeros_before_or_after_the_end_are_no_damage(tmp_path):
    Image.fromarray(PIXELS).save(path := tmp_path / "photo.jpg")
    data, expected = path.read_bytes(), read_image(path)
    for padded in (data[:-2] + bytes(30) + data[-2:], data + bytes(30)):
        path.write_bytes(padded)
        np.testing.assert_array_equal(read_image(path), expected)
