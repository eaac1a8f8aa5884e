"""Every kind of sample shows the same pixels in every view."""

from dataclasses import replace
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import shapely
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter

from tfbach.cohort.kinds.image import ArraySample
from tfbach.cohort.kinds.region import RegionSample
from tfbach.cohort.kinds.slide import SlideSample
from tfbach.imaging.grids import PatchGrid, Tiling
from tfbach.imaging.regions import Region
from tfbach.models.preprocessing.tiling import tile

SIDE = 32
downsamples = st.sampled_from([1, 2, 3, 4, 8, 16, "whole"])


@pytest.fixture(scope="module")
def pixels():
    noise = gaussian_filter(np.random.default_rng(0).normal(size=(512, 512, 3)), (2, 2, 0))
    return (128 + 30 * noise / noise.std()).astype(np.uint8)


@pytest.fixture(scope="module")
def slide(pixels, tmp_path_factory):
    path = tmp_path_factory.mktemp("kinds") / "slide.tif"
    tifffile.imwrite(path, pixels, tile=(256, 256))
    return SlideSample("slide", path, "", (512, 512), 0.5)


def patches_of(sample, tiling):
    with sample.open() as file:
        span = range(len(sample.grid(tiling)))
        return sample.read_patches(file, tiling, span, tile).astype(int)


def box(top, left, rows=1, cols=1):
    return shapely.box(left, top, left + cols * SIDE, top + rows * SIDE)


@given(st.integers(1, 11), st.integers(1, 11), st.integers(0, 150), downsamples)
def test_a_region_has_the_patches_of_an_image_of_its_pixels(
    slide, pixels, rows, cols, offset, downsample
):
    tiling = Tiling(0.5, SIDE, downsample)
    outline = Region("1", None, box(offset, 7, rows, cols), angle=90)
    region = RegionSample.on(slide, region=outline)
    image = ArraySample.of(pixels[offset:, 7:][: rows * SIDE, : cols * SIDE], 0.5)
    assert region.grid(tiling).shape == image.grid(tiling).shape
    np.testing.assert_allclose(patches_of(region, tiling), patches_of(image, tiling), atol=1)
    moved = image.coordinates(tiling) + np.array([7, offset])
    np.testing.assert_allclose(region.coordinates(tiling), moved)


@given(downsamples)
def test_scattered_patches_are_viewed_as_the_mosaic_that_they_make(slide, pixels, downsample):
    corners = [(300, 10), (5, 200), (100, 100), (400, 333), (40, 40), (222, 444)]
    outline = shapely.MultiPolygon([box(*corner) for corner in corners])
    region = RegionSample.on(slide, region=Region("1", None, outline, angle=90, mosaic=(2, 3)))
    cut = [pixels[y : y + SIDE, x : x + SIDE] for y, x in corners]
    image = ArraySample.of(np.vstack([np.hstack(cut[:3]), np.hstack(cut[3:])]), 0.5)
    tiling = Tiling(0.5, SIDE, downsample)
    np.testing.assert_allclose(patches_of(region, tiling), patches_of(image, tiling), atol=1)


def test_tissue_is_some_patches_of_the_whole_slide_with_their_coordinates(slide, pixels):
    mask = np.zeros((16, 16), np.uint8)
    mask[0, 3] = mask[5, 2:4] = 1
    tissue = replace(slide, mask=imagecodecs.png_encode(mask))
    fine, coarse = Tiling(0.5, SIDE), Tiling(0.5, SIDE, 2)
    assert tissue.coordinates(fine).tolist() == [[96, 0], [64, 160], [96, 160]]
    assert tissue.coordinates(coarse).tolist() == [[64, 0], [64, 128]]
    assert tissue.grid(coarse).patches_over(tissue.grid(fine), np.arange(3)).tolist() == [0, 1, 1]
    whole = patches_of(ArraySample.of(pixels, 0.5), coarse)
    np.testing.assert_allclose(patches_of(tissue, coarse), whole[[1, 17]], atol=1)


@given(st.integers(1, 3000), st.integers(1, 3000), st.sampled_from([(1, 4), (2, 8), (2, 3)]))
def test_a_coarse_patch_holds_the_corner_of_each_fine_patch_that_it_is_joined_to(
    height, width, factors
):
    image = ArraySample("a", Path(), "", (height, width), None, array=None)
    fine, coarse = (image.grid(Tiling(None, 256, factor)) for factor in factors)
    over = coarse.patches_over(fine, np.arange(len(fine)))
    corners = np.column_stack(np.divmod(np.arange(len(fine)), fine.cols)) * factors[0]
    expected = np.minimum(corners // factors[1], np.subtract(coarse.shape, 1))
    assert np.array_equal(np.column_stack(np.divmod(over, coarse.cols)), expected)


def test_row_3_of_a_bach_photo_lies_under_the_first_row_at_a_downsample_of_4():
    over = PatchGrid(2, 2, 4).patches_over(PatchGrid(6, 8), np.arange(48)).reshape(6, 8)
    assert over[:, 0].tolist() == [0, 0, 0, 0, 2, 2]
