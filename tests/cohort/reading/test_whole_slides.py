import json

import numpy as np
import pytest
import shapely
import tifffile

import tfbach
from tests import bags, tiny
from tfbach.imaging.grids import Tiling

TISSUE = (1, 1, 5, 4)


def inspect(data, **settings):
    return tfbach.inspect(data, patch_size=bags.PATCH, **settings)


def kinds(cohort):
    return {sample.id: (sample.kind, sample.label) for sample in cohort.samples}


def outline(slide):
    box = shapely.geometry.mapping(shapely.box(200, 200, 500, 500))
    item = {"type": "Feature", "geometry": box, "properties": {"classification": {"name": "x"}}}
    slide.with_suffix(".geojson").write_text(json.dumps([item]))


def test_the_same_tissue_is_the_same_patches_in_any_format_and_glass_has_none(tmp_path):
    for name in ("a/one.svs", "b/two.tiff"):
        bags.write_slide(tmp_path / name, TISSUE)
    tiny.picture("red", 0).save(tmp_path / "a/one_thumbnail.png")
    cohort = inspect(tmp_path, preview=tmp_path / ".previews")
    assert kinds(cohort) == {"a/one.svs": ("slide", "a"), "b/two.tiff": ("slide", "b")}
    assert cohort.passed_over == {"images in a folder of slides": 1}
    expected = [[128 * x, 128 * y] for y in range(1, 4) for x in range(1, 5)]
    for sample in cohort.samples:
        assert sample.coordinates(cohort.tiling).tolist() == expected
    first, second = (np.concatenate([*s.decoded(cohort.tiling)]) for s in cohort.samples)
    np.testing.assert_array_equal(first, second)
    assert first[..., 1].max() < 200
    assert len([*(tmp_path / ".previews").iterdir()]) == 2


def test_every_fine_patch_has_a_coarse_one_over_it(tmp_path):
    (slide,) = inspect(bags.write_slide(tmp_path / "a.svs", (3, 3, 4, 5))).samples
    fine, coarse = (slide.grid(Tiling(0.5, 64, factor, 2)) for factor in (2, 3))
    assert fine.cells().tolist() == [27, 35]
    assert coarse.cells(coarse.patches_over(fine, np.arange(2))).tolist() == [14] * 2


def test_a_tiled_tiff_stays_a_photo_without_a_pixel_size_among_photos_or_on_request(tmp_path):
    bare = bags.write_slide(tmp_path / "bare/a/1.tif", TISSUE, mpp=None).parents[1]
    assert [s.kind for s in inspect(bare).samples] == ["image"]
    assert [s.kind for s in inspect(bare, mpp=0.5).samples] == ["slide"]
    assert [s.kind for s in inspect(bare, mpp=0.5, whole_slides=False).samples] == ["image"]
    for n in range(2):
        tiny.picture("red", n).save(bare / f"a/photo{n}.png")
    assert [s.kind for s in inspect(bare, mpp=0.5).samples] == ["image"] * 3
    tile = {"tile": (256, 256), "resolution": (2e4, 2e4), "resolutionunit": "centimeter"}
    tifffile.imwrite(tmp_path / "tile.tif", np.asarray(tiny.picture("red", 0, (256, 256))), **tile)
    assert inspect(tmp_path / "tile.tif").samples[0].kind == "image"


def test_outlines_give_regions_unless_whole_slides_are_asked_for(tmp_path):
    outline(bags.write_slide(tmp_path / "tumor/a.svs", TISSUE))
    bags.write_slide(tmp_path / "normal/b.svs", TISSUE, seed=1)
    assert kinds(inspect(tmp_path)) == {"tumor/a.svs#1": ("region", "x")}
    whole = {"normal/b.svs": ("slide", "normal"), "tumor/a.svs": ("slide", "tumor")}
    assert kinds(inspect(tmp_path, whole_slides=True)) == whole
    rows = [("path", "label"), ("tumor/a.svs", "tumor"), ("normal/b.svs", "normal")]
    with pytest.raises(tfbach.TfbachError, match="could learn the kind of sample"):
        tfbach.train(tiny.write_manifest(tmp_path / "both.csv", rows), tmp_path / "run")


def test_a_slide_with_no_tissue_or_no_pixel_size_is_named(tmp_path):
    bags.write_slide(tmp_path / "glass.svs", (0, 0, 0, 0))
    bags.write_slide(tmp_path / "bare.svs", TISSUE, mpp=None)
    bare, glass = sorted(map(str, inspect(tmp_path).failures()), key=lambda text: "glass" in text)
    assert "Give it in µm with --mpp" in bare
    assert "no tissue was found" in glass


def test_a_patients_slides_are_one_sample_if_their_labels_agree(tmp_path):
    rows = [("path", "label", "patient")]
    for n, (label, patient) in enumerate(["a1", "a1", "a2", "b2"]):
        rows.append((bags.write_slide(tmp_path / f"{n}.svs", TISSUE, seed=n).name, label, patient))
    cohort = inspect(tiny.write_manifest(tmp_path / "slides.csv", rows), per_patient=True)
    (joined,) = cohort.samples
    assert (joined.id, joined.label, len(joined.grid(cohort.tiling))) == ("1", "a", 24)
    assert "different labels (2.svs: a, 3.svs: b)" in str(cohort.failures()[0])
    picture = joined.picture(130, cohort.tiling)[..., 1]
    assert picture.shape == (130, 80)
    assert picture[25, 25] < 200 < picture[65, 25]
    assert picture[95, 25] < 200
