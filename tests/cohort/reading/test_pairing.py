import gzip
import zipfile

import pytest

from tests.cohort.making import said, write_geojson, write_images, write_manifest, write_slide
from tfbach.cohort.reading.reader import read_cohort, read_inputs
from tfbach.config import Settings

DEFAULT = Settings()
BOX = (2, 2, 18, 18)


def outline(path, label="Tumor"):
    path.parent.mkdir(parents=True, exist_ok=True)
    return write_geojson(path, (label, BOX))


def labels(cohort):
    return {sample.id: sample.label for sample in cohort.samples}


@pytest.mark.parametrize(
    "place",
    [
        *("images/s.geojson", "images/S.GeoJSON", "images/s.tif.json", "annotations/s.geojson"),
        *("images/s_annotations.geojson", "images/outlines/s.geojson", "ROIs/batch 1/s.json"),
    ],
)
def test_outlines_are_found_however_the_slide_is_listed(tmp_path, place):
    slide = write_slide(tmp_path / "images/s.tif")
    outline(tmp_path / place)
    manifest = write_manifest(tmp_path, "path,patient", "images/s.tif,P1")
    cohorts = [read_cohort(data, DEFAULT) for data in (tmp_path, tmp_path / "images", manifest)]
    for cohort in (*cohorts, read_inputs([slide], DEFAULT)):
        assert [(s.kind, s.label) for s in cohort.samples] == [("region", "Tumor")]
        assert not cohort.problems


def test_compressed_outlines_are_found(tmp_path):
    text = outline(tmp_path / ".plain").read_bytes()
    (tmp_path / "a.geojson.gz").write_bytes(gzip.compress(text))
    for archive, member in (("b.zip", "b.geojson"), ("annotations.zip", "inner/c.geojson")):
        with zipfile.ZipFile(tmp_path / archive, "w") as file:
            file.writestr(member, text)
    for name in "abc":
        write_slide(tmp_path / f"{name}.svs")
    assert labels(read_cohort(tmp_path, DEFAULT)) == {f"{name}.svs#1": "Tumor" for name in "abc"}


def test_each_slide_takes_the_nearest_file_of_its_name(tmp_path):
    places = {"slides/A": "drawn/A", "slides/B": "drawn/B", "C/img": "C/json", "D": "D"}
    for number, (folder, drawn) in enumerate(places.items()):
        write_slide(tmp_path / folder / "s.svs", size=(300, 300 + number))
        outline(tmp_path / drawn / "s.geojson", drawn)
    cohort = read_cohort(tmp_path, DEFAULT)
    assert labels(cohort) == {f"{folder}/s.svs#1": drawn for folder, drawn in places.items()}
    assert not cohort.problems


def test_a_file_beside_one_slide_is_not_another_slides(tmp_path):
    for folder in "AB":
        write_slide(tmp_path / folder / "s.svs")
    outline(tmp_path / "A/s.geojson")
    assert list(labels(read_cohort(tmp_path, DEFAULT))) == ["A/s.svs#1"]
    outline(tmp_path / "annotations/s.geojson")
    (tmp_path / "A/s.geojson").unlink()
    assert said(read_cohort(tmp_path, DEFAULT).problems, "could belong to A/s.svs, B/s").blocking


def test_metadata_beside_a_slide_does_not_hide_its_outlines(tmp_path):
    write_slide(tmp_path / "images/s.svs")
    (tmp_path / "images/s.json").write_text('{"scanner": "AT2"}')
    outline(tmp_path / "annotations/s.geojson")
    cohort = read_cohort(tmp_path, DEFAULT)
    assert labels(cohort) == {"images/s.svs#1": "Tumor"}
    assert not said(cohort.problems, "Not read: s.json").blocking


def test_a_photo_with_outlines_gives_regions_and_others_stay_photos(tmp_path):
    write_images(tmp_path, "A/drawn.png", "A/bare.png", "B/tagged.png", "B/plain.png", "B/torn.png")
    outline(tmp_path / "A/drawn.geojson")
    outline(tmp_path / "B/plain.geojson", None)
    (tmp_path / "B/tagged.xml").write_text("<camera/>")
    (tmp_path / "B/torn.geojson").write_text("{")
    cohort = read_cohort(tmp_path, DEFAULT)
    assert labels(cohort) == {
        "A/drawn.png#1": "Tumor",
        "B/plain.png#1": "B",
        "A/bare.png": "A",
        "B/tagged.png": "B",
    }
    assert not said(cohort.problems, "Not read: tagged.xml").blocking
    assert said(cohort.problems, "torn.geojson").blocking


@pytest.mark.parametrize("name", ["s.qpdata", "other.geojson"])
def test_an_annotation_file_that_is_not_read_is_named(tmp_path, name):
    write_slide(tmp_path / "s.tif")
    write_images(tmp_path, "photo.png")
    outline(tmp_path / name)
    for data in (tmp_path, write_manifest(tmp_path, "path", "s.tif")):
        cohort = read_cohort(data, DEFAULT.replace(whole_slides=False))
        assert not said(cohort.problems, f"Not read: {name}").blocking
        assert ("s.tif" in labels(cohort)) == (name != "s.qpdata")


def test_annotated_slides_in_train_and_test_folders_are_a_split(tmp_path):
    for part in ("test", "train"):
        outline(write_slide(tmp_path / part / f"{part}.svs").with_suffix(".geojson"))
    assert [sample.part for sample in read_cohort(tmp_path, DEFAULT).samples] == ["test", "train"]


def test_predicting_a_folder_fails_for_each_slide_with_no_outlines(tmp_path):
    write_images(tmp_path, "photo.png")
    for name in ("a.svs", "b.svs"):
        write_slide(tmp_path / name)
    cohort = read_inputs([tmp_path], DEFAULT.replace(whole_slides=False))
    assert list(labels(cohort)) == ["photo.png"]
    assert [(p.path, "tfbach map" in p.message) for p in cohort.failures()] == [
        ("a.svs", True),
        ("b.svs", True),
    ]
