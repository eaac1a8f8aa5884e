import numpy as np
import pytest
import tifffile
from scipy import ndimage


@pytest.fixture(scope="session")
def texture():
    """Smooth, random colours, on which a shift of one pixel shows."""
    noise = np.random.default_rng(0).normal(size=(1200, 1400, 3)).astype(np.float32)
    smooth = ndimage.gaussian_filter(noise, (3, 3, 0))
    return (128 + 45 * smooth / smooth.std()).clip(0, 255).astype(np.uint8)


@pytest.fixture
def write_slide(tmp_path):
    """Writes each array as a level of a tiled TIFF."""

    def write(*levels, name="slide.tif", **options):
        options = {"tile": (128, 128), "photometric": "rgb", "metadata": None} | options
        with tifffile.TiffWriter(tmp_path / name) as tiff:
            for index, pixels in enumerate(levels):
                tiff.write(pixels, subfiletype=min(index, 1), **options)
        return tmp_path / name

    return write


@pytest.fixture(params=["openslide", "tifffile"])
def codec(request):
    """A lossless compression that sends a slide to each reader. OpenSlide has no PNG tiles."""
    if request.param == "openslide":
        return {"compression": "zlib", "compressionargs": {"level": 1}}
    return {"compression": "png", "compressionargs": {"level": 0}}
