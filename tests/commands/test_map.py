import json
import shutil

import imagecodecs
import numpy as np
import pytest
import shapely
import tifffile

import tfbach
from tests import tiny
from tfbach.cohort.kinds import slide as slide_kind
from tfbach.evaluation.patch_map import PatchMap
from tfbach.extraction import extract
from tfbach.files import sha256
from tfbach.imaging.annotations.reader import read_annotations
from tfbach.imaging.regions import Region, place
from tfbach.imaging.slides import open_slide
from tfbach.inference import mapping
from tfbach.inference.mapper import Mapper
from tfbach.inference.slide_map import write_map

STAINED = {"red": (200, 80, 100), "blue": (95, 85, 200), "pink": (250, 150, 250)}
# In patches: left, top, right, bottom.
AREAS = {"red": (1, 1, 6, 5), "blue": (9, 2, 13, 7)}


def write_slide(path, areas, mpp=0.5):
    side = round(128 / (mpp or 0.5))
    pixels = np.full((7 * side + 40, 14 * side - 30, 3), 245, np.uint8)
    for label, box in areas.items():
        left, top, right, bottom = (side * n for n in box)
        pixels[top:bottom, left:right] = STAINED[label]
    size = {"resolution": (1e4 / mpp,) * 2, "resolutionunit": "centimeter"} if mpp else {}
    tifffile.imwrite(path, pixels, tile=(256, 256), compression="zlib", **size)
    return path


@pytest.fixture(scope="module")
def slide(tmp_path_factory):
    return write_slide(tmp_path_factory.mktemp("map") / "slide.tif", AREAS)


@pytest.mark.parametrize(("model", "mpp"), [("run", 0.5), ("exported", 1.0)])
def test_known_areas_are_found_in_their_places(model, mpp, request, tmp_path):
    slide = write_slide(tmp_path / "slide.tif", AREAS, mpp)
    found = tfbach.map(request.getfixturevalue(model).folder, slide, tmp_path / "map")
    assert sorted(p.name for p in found.folder.iterdir()) == [
        "areas.csv",
        "map.html",
        "map.png",
        "patches.csv",
        "regions.geojson",
    ]
    assert found.areas["patches"].tolist() == [20, 0, 20]
    np.testing.assert_allclose(found.areas["area_mm2"], np.array([20, 0, 20]) * 0.128**2)
    regions = read_annotations(found.folder / "regions.geojson").regions
    assert sorted(region.label for region in regions) == ["blue", "red"]
    for region in regions:
        assert region.outline.equals(shapely.box(*np.multiply(AREAS[region.label], 128 / mpp)))
    first = found.patches.iloc[0]
    assert list(first.index[:6]) == ["x", "y", "p_blue", "p_green", "p_red", "review"]
    assert (len(found.patches), first["x"], first["y"]) == (40, 128 / mpp, 128 / mpp)
    assert "no Normal class" in found.notes[0]
    assert "<img" in found._repr_html_()


@pytest.mark.parametrize("downsamples", ["1,4", "2,whole", "whole"])
def test_a_window_and_an_export_give_what_the_same_pixels_give_as_a_photo(
    downsamples, manifest, quick, tmp_path
):
    options = tiny.LINEAR | {"downsamples": downsamples, "patch_size": 96, "penalty": 3}
    run = tfbach.train(manifest, tmp_path / "run", **options)
    side = 96 * (2 if downsamples == "2,whole" else 1)
    # The corner cell lies under one window of 3 × 3 cells, beside tissue that must not count.
    pixels = np.array(tiny.picture("blue", 1, (7 * side, 7 * side)))
    pixels[: 3 * side, : 3 * side] = photo = np.asarray(tiny.picture("red", 1, (3 * side,) * 2))
    tifffile.imwrite(tmp_path / "slide.tif", pixels, tile=(256, 256))
    path, mask = tmp_path / "slide.tif", imagecodecs.png_encode(np.ones((7, 7), np.uint8))
    slide = slide_kind.SlideSample("slide", path, sha256(path), pixels.shape[:2], 0.5, mask=mask)
    predictor = tfbach.load(run, precision="float32")
    mapped = mapping.map_by_windows(slide, predictor, (3, 3), tmp_path)
    expected = predictor.probabilities([photo])[0]
    np.testing.assert_allclose(mapped.probabilities[0, 0], expected, atol=2e-3)
    if downsamples != "whole":  # Each signature is checked against the run before it appears.
        assert tfbach.export(run, tmp_path / "export").difference < 1e-5


def test_each_patch_is_encoded_once_even_across_an_interruption(run, slide, tmp_path, monkeypatch):
    monkeypatch.setenv("TFBACH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(slide_kind, "PIECE", 7)
    written, original = [], extract._write

    def write(grids, items):
        if len(written) == 3 and not interrupted:
            interrupted.append(True)
            raise KeyboardInterrupt
        original(grids, items)
        written.append(len(grids[0]))

    interrupted = []
    monkeypatch.setattr(extract, "_write", write)
    with pytest.raises(KeyboardInterrupt):
        tfbach.map(run, slide, tmp_path / "map")
    assert tfbach.map(run, slide, tmp_path / "map").areas["patches"].tolist() == [20, 0, 20]
    assert sum(written) == 40


def test_regions_are_written_from_the_corner_of_the_scanned_area(slide, tmp_path):
    probabilities = np.zeros((8, 14, 2))
    probabilities[2:5, 3:6, 0] = probabilities[7, 13, 1] = 0.9
    probabilities[3, 4] = 0
    with open_slide(slide) as opened:
        opened.origin = (100, 30)
        flags = np.ones((8, 14), bool), np.zeros((8, 14), bool)
        mapped = PatchMap(opened.size, 256, 0.5, ["=a", "$b^$"], probabilities, *flags)
        write_map(tmp_path, opened, mapped, ["A note."], measurements=True)
        ring, corner = read_annotations(tmp_path / "regions.geojson").regions
        assert ring.outline.bounds[:2] == (768 - 100, 512 - 30)
        assert (place(ring, opened).outline.bounds, ring.outline.area) == (
            (768, 512, 1536, 1280),
            8 * 256**2,
        )
    assert corner.outline.area == 40 * (256 - 30)


def test_what_cannot_be_mapped_is_explained(run, slide, tmp_path):
    cases = {
        "no tissue was found": write_slide(tmp_path / "glass.tif", {}),
        "Give it in µm with --mpp": write_slide(tmp_path / "bare.tif", AREAS, mpp=None),
        "no such file": tmp_path / "absent.svs",
    }
    for message, path in cases.items():
        with pytest.raises(tfbach.TfbachError, match=message):
            tfbach.map(run, path, tmp_path / "map")
    assert not (tmp_path / "map").exists()


def test_unfamiliar_tissue_gets_no_class_in_any_file(run, tmp_path):
    slide = write_slide(tmp_path / "slide.tif", {"red": AREAS["red"], "pink": AREAS["blue"]})
    found = tfbach.map(run, slide, tmp_path / "map", measurements=True)
    areas = found.areas.set_index("class")["patches"]
    assert areas.to_dict() == {"blue": 0, "green": 0, "red": 20, "(unfamiliar)": 20}
    objects = json.loads((found.folder / "regions.geojson").read_text())["features"]
    assert [each["properties"]["objectType"] for each in objects] == ["annotation"] + ["tile"] * 20
    assert objects[1]["properties"]["measurements"]["Probability of red"] == pytest.approx(
        found.patches["p_red"][0], abs=1e-4
    )
    assert "50% of the tissue is unlike the training data" in found.notes[1]


def test_many_slides_go_on_past_a_bad_one_and_past_an_interruption(
    run, slide, tmp_path, monkeypatch
):
    (folder := tmp_path / "slides").mkdir()
    write_slide(folder / "slide.tif", {"red": AREAS["red"]})
    (folder / "broken.svs").write_bytes(b"II*\0 and no more")
    written = []

    def write(self, sample, *places, original=Mapper.write):
        written.append(sample.path)
        if len(written) == 2:
            raise KeyboardInterrupt
        return original(self, sample, *places)

    monkeypatch.setattr(Mapper, "write", write)
    with pytest.raises(KeyboardInterrupt):
        tfbach.map(run, [folder, slide], tmp_path / "maps")
    found = tfbach.map(run, [folder, slide], tmp_path / "maps")
    assert written == [folder / "slide.tif", slide, slide]
    assert found.summary[["folder", "patches", "share_red"]].values.tolist() == [
        ["slide", 20, 1.0],
        ["slide~2", 40, 0.5],
    ]
    assert found["slide~2"].areas["patches"].tolist() == [20, 0, 20]
    assert ["broken.svs" in str(each) for each in found.problems] == [True]


@pytest.mark.skipif(not shutil.which("chromium"), reason="no chromium on PATH")
def test_in_a_browser_the_page_shows_the_tissue_under_its_classes(slide, tmp_path):
    from playwright.sync_api import sync_playwright

    typed, probabilities = "</script><em>浸潤癌</em>", np.zeros((8, 14, 2))
    probabilities[1:5, 1:6], probabilities[2:7, 9:13] = (0.9, 0.1), (0.2, 0.8)
    flags, known = np.zeros((2, 8, 14), bool), [Region("1", typed, shapely.box(0, 0, 900, 900))]
    with open_slide(slide) as opened:
        mapped = PatchMap(opened.size, 256, 0.5, [typed, "Benign"], probabilities, *flags)
        write_map(tmp_path, opened, mapped, [typed], known)
    requests, errors = [], []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(offline=True, viewport={"width": 940, "height": 500})
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.goto((tmp_path / "map.html").as_uri())

        def shows(colour):
            """Waits for the middle of the view to have this colour."""
            for _ in range(50):
                shot = page.screenshot(clip={"x": 300, "y": 250, "width": 1, "height": 1})
                if np.allclose(imagecodecs.png_decode(shot)[0, 0, :3], colour, atol=6):
                    return True
                page.wait_for_timeout(100)
            return False

        page.locator(".patches button").last.click()
        page.fill("#opacity", "0")
        assert shows(STAINED["blue"])
        page.fill("#opacity", "1")
        assert shows([0, 0x72, 0xB2])
        page.select_option("#layer", label="Probability of Benign")
        assert shows(0.2 * np.mean(STAINED["blue"][:2]) + 0.8 * np.array([0, 0x72, 0xB2]))
        page.mouse.move(300, 250)
        assert page.inner_text("#readout") == f"{typed}: 0.20\nBenign: 0.80"
        assert (page.inner_text("#scale"), page.locator("#scale").bounding_box()["width"]) == (
            "50 µm",
            100,
        )
        assert page.locator("em").count() == 0
    assert [url for url in requests if not url.startswith("data:")] == [
        (tmp_path / "map.html").as_uri()
    ]
    assert errors == []


def test_the_inside_of_a_lesion_is_familiar_to_a_model_of_regions(slides, quick, tmp_path):
    """Every region's box has normal tissue in its corners, and a lesion's inside has none."""
    options = tiny.FEATURES | {"patch_size": 64}
    run = tfbach.train(slides, tmp_path / "run", head="linear", **options)
    features, reviewer = tfbach.features(slides, **options), tfbach.load(run).reviewer
    insides = [
        grid[len(grid) // 2 - 1 :, grid.shape[1] // 2 - 1 :][:2, :2].mean(axis=(0, 1))
        for grid in (features[name] for name in run.predictions["id"])
    ]
    far_away = reviewer.centre + 10 * reviewer.spread
    _, unfamiliar = reviewer(np.ones((len(insides) + 1, 3), "f"), np.stack([*insides, far_away]))
    assert unfamiliar.numpy().tolist() == [False] * len(insides) + [True]
