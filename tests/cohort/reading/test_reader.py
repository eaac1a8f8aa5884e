import pickle
import shutil
from dataclasses import replace

import pytest
import shapely
from PIL import Image

from tests.cohort.making import (
    pixels,
    said,
    write_geojson,
    write_images,
    write_manifest,
    write_slide,
)
from tfbach.cohort.reading import deep_check
from tfbach.cohort.reading.reader import read_cohort, read_inputs
from tfbach.cohort.splits.checks import training_problems
from tfbach.config import Settings
from tfbach.errors import TfbachError
from tfbach.imaging.grids import Tiling

DEFAULT = Settings()
SMALL, TALL, OUTSIDE = (10, 10, 200, 250), (300, 20, 560, 540), (2000, 0, 2100, 90)


def column(cohort, name):
    return {sample.id: getattr(sample, name) for sample in cohort.samples}


def annotated(path, *boxes, **options):
    write_slide(path, **options)
    write_geojson(path.with_suffix(".geojson"), *(boxes or [("Tumor", SMALL), ("Stroma", TALL)]))


def test_class_folders_give_ids_and_labels_and_strays_are_counted(tmp_path):
    write_images(tmp_path, "A/a.png", "A/a.JPG", "A/deep/er.tif", "B/b.png", "B/c.gif", "top.png")
    for stray in ("A/Thumbs.db", "A/._a.png", "B/b.json"):
        (tmp_path / stray).write_text("x")
    (tmp_path / "A/circle").symlink_to(tmp_path)
    (tmp_path / "C").mkdir()
    cohort = read_cohort(tmp_path, DEFAULT)
    assert column(cohort, "label") == {
        "A/a.png": "A",
        "A/a.JPG": "A",
        "A/deep/er.tif": "A",
        "B/b.png": "B",
        "top.png": None,
    }
    assert cohort.passed_over == {"hidden and system files": 2, "other files": 2}
    assert [(p.path, p.blocking) for p in cohort.problems] == [
        ("C", False),
        ("B/c.gif", False),
        ("b.json", False),
    ]


def test_train_and_test_folders_are_a_split_and_not_classes(tmp_path):
    cohort = read_cohort(write_images(tmp_path, "train/A/1.png", "Test/B/2.png"), DEFAULT)
    assert {(s.label, s.part) for s in cohort.samples} == {("A", "train"), ("B", "test")}


def test_unusable_data_raises(tmp_path):
    with pytest.raises(TfbachError, match="no such file or folder"):
        read_cohort(tmp_path / "absent", DEFAULT)
    with pytest.raises(TfbachError, match="has no image"):
        read_cohort(tmp_path, DEFAULT)
    with pytest.raises(TfbachError, match="has no row"):
        read_cohort(write_manifest(tmp_path, "path,label"), DEFAULT)


def test_every_problem_is_reported_at_once(tmp_path):
    write_images(tmp_path, "twice.png", "torn.png", "one.png", "two.png")
    shutil.copy(tmp_path / "one.png", tmp_path / "one_copy.png")
    shutil.copy(tmp_path / "two.png", tmp_path / "two_copy.png")
    (tmp_path / "empty.png").touch()
    (tmp_path / "text.png").write_text("not a picture")
    write_slide(tmp_path / "bare.svs")
    rows = "twice.png,A ./twice.png,a torn.png,A torn.png,B one.png,A one_copy.png,A two.png,A"
    rows += " two_copy.png,B empty.png,A text.png,A absent.png,A bare.svs,A .,A"
    cohort = read_cohort(write_manifest(tmp_path, "path,label", *rows.split()), DEFAULT)
    assert not said(cohort.problems, "twice.png", "duplicate rows").blocking
    assert not said(cohort.problems, "one.png", "same content as one_copy.png").blocking
    for words in [
        ("torn.png", "different labels (A, B)"),
        ("two.png as A", "two_copy.png as B"),
        ("empty.png",),
        ("text.png",),
        ("absent.png", "no such file"),
        ("is not a file",),
    ]:
        assert said(cohort.problems, *words).blocking
    assert not said(cohort.problems, "no pixel size is known for 6 images").blocking
    assert len(cohort.problems) == 9
    assert len(cohort.samples) == 7


def test_a_copy_in_another_format_stops_training_and_is_decoded_once(tmp_path, monkeypatch):
    write_images(tmp_path, "A/one.png", "A/two.png", "B/three.png", size=(90, 90))
    Image.open(tmp_path / "A/one.png").save(tmp_path / "B/other.tif")
    for _ in range(2):
        problems = read_cohort(tmp_path, DEFAULT).problems
        assert said(problems, "A/one.png", "same pixels as B/other.tif").blocking
        assert sum("same pixels" in str(problem) for problem in problems) == 1
        monkeypatch.setattr(deep_check, "_pixel_digest", lambda *_: pytest.fail("decoded again"))


def test_deep_finds_cut_files_and_resaved_copies(tmp_path):
    write_images(tmp_path, "A/cut.png", "A/fine.png", size=(90, 90))
    cut = tmp_path / "A/cut.png"
    cut.write_bytes(cut.read_bytes()[:9000])
    Image.open(tmp_path / "A/fine.png").save(tmp_path / "A/fine.tif")
    cohort = read_cohort(tmp_path, DEFAULT, deep=True)
    assert said(cohort.problems, "cut.png").blocking
    assert said(cohort.problems, "fine.png", "same pixels as A/fine.tif").blocking
    assert list(column(cohort, "id")) == ["A/fine.png", "A/fine.tif"]


def test_deep_finds_a_corrupt_tile(tmp_path):
    annotated(tmp_path / "s.svs", ("Tumor", SMALL), ("Stroma", (560, 300, 800, 550)))
    data = bytearray((tmp_path / "s.svs").read_bytes())
    first_tile = data.index(b"\x78\x9c")
    data[first_tile : first_tile + 400] = bytes(400)
    (tmp_path / "s.svs").write_bytes(data)
    assert not read_cohort(tmp_path, DEFAULT).problems
    cohort = read_cohort(tmp_path, DEFAULT, deep=True)
    assert [problem.path for problem in cohort.problems] == ["s.svs#1"]
    assert list(column(cohort, "id")) == ["s.svs#2"]


def test_patients_come_from_the_column_then_the_pattern_then_a_barcode(tmp_path):
    names = ["case3_a.png", "case4_a.png", "tcga-a2-a0cm-01z-00-dx1.png", "other.png"]
    write_images(tmp_path, *names)
    manifest = write_manifest(tmp_path, "path,patient", names[0] + ",P1", *names[1:])
    cohort = read_cohort(manifest, Settings(patient_pattern=r"case(\d+)"))
    assert list(column(cohort, "patient").values()) == ["P1", "4", "TCGA-A2-A0CM", None]
    assert not said(cohort.problems, "patient_pattern", "other.png").blocking


def test_a_pattern_that_matches_nothing_blocks(tmp_path):
    cohort = read_cohort(write_images(tmp_path, "A/a.png"), Settings(patient_pattern="(x+)"))
    assert said(cohort.problems, "patient_pattern").blocking


def test_pixel_size_comes_from_the_row_then_the_file_then_the_option(tmp_path):
    for name, dpi in [("row.png", 50800), ("file.png", 50800), ("screen.png", 72)]:
        Image.fromarray(pixels(name, (256, 256))).save(tmp_path / name, dpi=(dpi, dpi))
    manifest = write_manifest(tmp_path, "path,mpp", "row.png,1", "file.png", "screen.png")
    cohort = read_cohort(manifest, Settings(mpp=0.25))
    assert list(column(cohort, "mpp").values()) == pytest.approx([1, 0.5, 0.25])
    assert cohort.scale() == pytest.approx(0.5)
    assert list(cohort.table().rows) == [2, 1, 1]
    assert list(replace(cohort, tiling=Tiling(0.25)).table().cols) == [4, 2, 1]
    assert not said(read_cohort(manifest, DEFAULT).problems, "screen.png", "--mpp").blocking


def test_the_fingerprint_follows_the_data_and_not_its_order_or_place(tmp_path):
    def fingerprint(folder, *rows):
        write_images(tmp_path / folder, "a.png", "b.png")
        manifest = write_manifest(tmp_path / folder, "path,label,patient,site,split,mpp", *rows)
        return read_cohort(manifest, DEFAULT).fingerprint()

    assert fingerprint("x", "a.png,A", "b.png,B") == fingerprint("y", "b.png,B", "a.png,A")
    rows = ["a.png,A", "b.png,A", "a.png,B", "a.png,A,p", "a.png,A,,p", "a.png,A,,,test"]
    assert len({fingerprint("x", row) for row in rows}) == len(rows)


def test_a_folder_of_slides_gives_one_sample_a_region(tmp_path):
    annotated(tmp_path / "a.1.svs", ("Tumor", SMALL), (None, TALL), ("Tumor", OUTSIDE), mpp=0.25)
    annotated(tmp_path / "more/a.2.scan")
    write_slide(tmp_path / "bare.tif")
    write_geojson(tmp_path / "lost.geojson")
    write_images(tmp_path, "previews/a.1.png")
    cohort = read_cohort(tmp_path, DEFAULT)
    assert column(cohort, "label") == {
        "a.1.svs#1": "Tumor",
        "a.1.svs#2": None,
        "more/a.2.scan#1": "Tumor",
        "more/a.2.scan#2": "Stroma",
    }
    assert said(cohort.problems, "a.1.svs", "outside").blocking
    for name in ("bare.tif", "lost.geojson", "previews/a.1.png"):
        assert not said(cohort.problems, name).blocking
    assert cohort.has_slides
    assert cohort.scale() == 0.5
    assert [sample.grid(Tiling(0.5)).shape for sample in cohort.samples] == [
        (1, 1),
        (1, 1),
        (1, 1),
        (2, 1),
    ]
    assert max(cohort.samples[3].picture(64, Tiling()).shape) == 64
    assert pickle.loads(pickle.dumps(cohort)) == cohort


def test_damaged_and_ambiguous_slides_block(tmp_path):
    for name in ("two.svs", "shared.svs", "shared.tif", "broken.tif", "bad.svs", "fine.svs"):
        annotated(tmp_path / name)
    (tmp_path / "two.xml").write_text("<Annotations/>")
    (tmp_path / "broken.tif").write_bytes(b"II*\0")
    (tmp_path / "bad.geojson").write_text("{")
    cohort = read_cohort(tmp_path, DEFAULT)
    for words in ("several annotation files", "could belong to", "broken.tif", "bad.geojson"):
        assert said(cohort.problems, words).blocking
    assert {sample.file_id for sample in cohort.samples} == {"fine.svs"}


def test_a_slide_with_no_pixel_size_is_refused_until_one_is_given(tmp_path):
    annotated(tmp_path / "s.svs", mpp=None)
    cohort = read_cohort(tmp_path, DEFAULT)
    assert not cohort.samples
    assert said(cohort.problems, "s.svs", "--mpp").blocking
    assert set(column(read_cohort(tmp_path, Settings(mpp=0.3)), "mpp").values()) == {0.3}


def test_manifest_rows_name_annotation_files_and_may_replace_their_labels(tmp_path):
    write_slide(tmp_path / "s.svs")
    write_geojson(tmp_path / "x.geojson", ("Tumor", SMALL))
    write_geojson(tmp_path / "y.geojson", ("Tumor", TALL))
    rows = "s.svs,,x.geojson,Porto", "s.svs,DCIS,y.geojson,porto"
    cohort = read_cohort(write_manifest(tmp_path, "path,label,annotations,site", *rows), DEFAULT)
    assert column(cohort, "label") == {"s.svs#x.geojson:1": "Tumor", "s.svs#y.geojson:1": "DCIS"}
    assert {(sample.file_id, sample.site) for sample in cohort.samples} == {("s.svs", "Porto")}


def test_what_settings_leave_out_is_counted(tmp_path):
    annotated(tmp_path / "s.svs", ("Tumor", SMALL), ("Tumor", TALL), (None, (600, 0, 700, 90)))
    settings = Settings(max_patches=1, label_map={"": "", "tumor": "Cancer", "Tumuor": "Cancer"})
    cohort = read_cohort(tmp_path, settings)
    assert column(cohort, "label") == {"s.svs#1": "Cancer"}
    assert sum(cohort.passed_over.values()) == 2
    assert not said(cohort.problems, "label_map names Tumuor").blocking


@pytest.mark.parametrize("mode", ["windows", "scattered"])
def test_normal_tissue_avoids_dropped_ignored_and_unlabelled_outlines(tmp_path, mode):
    boxes = {
        "Tumor": SMALL,
        "Necrosis": (0, 300, 700, 1500),
        "Ignore*": (700, 0, 2400, 700),
        None: (700, 700, 1300, 1500),
    }
    annotated(tmp_path / "TCGA-AB-1234.svs", *boxes.items(), size=(1500, 2400))
    settings = Settings(normal=mode, normal_samples=2, label_map={"Necrosis": "", "": ""})
    cohort = read_cohort(tmp_path, settings)
    normal = [sample for sample in cohort.samples if sample.label == "Normal"]
    assert cohort.classes == ["Normal", "Tumor"]
    assert normal[0].id == "TCGA-AB-1234.svs#normal-1"
    for sample in normal:
        assert sample.patient == "TCGA-AB-1234"
        assert not any(sample.region.outline.intersects(shapely.box(*b)) for b in boxes.values())
    assert read_cohort(tmp_path, settings).fingerprint() == cohort.fingerprint()


def test_inputs_of_every_kind_are_all_kept(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_images(tmp_path, "a.png", "flat/b.png", "nested/A/c.png", "slides/photo.png")
    annotated(tmp_path / "slides/s.svs", (None, TALL))
    write_slide(tmp_path / "bare.svs")
    write_manifest(tmp_path / "flat", "path,split", "b.png,fold 3", "b.png")
    inputs = ["./a.png", "./a.png", "flat", "nested", "slides", "slides/s.svs", "flat/manifest.csv"]
    settings = Settings(
        max_patches=1, normal="windows", label_map={"A": "", "": ""}, whole_slides=False
    )
    cohort = read_inputs([*inputs, "absent.png", "bare.svs"], settings)
    assert [sample.id for sample in cohort.samples] == [
        *("./a.png", "./a.png", "flat/b.png", "nested/A/c.png"),
        *("slides/s.svs#1", "slides/photo.png", "slides/s.svs#1", "flat/b.png", "flat/b.png"),
    ]
    assert [(p.path, p.blocking) for p in cohort.problems] == [
        ("absent.png", True),
        ("bare.svs", True),
    ]
    assert column(read_inputs(["nested"], DEFAULT), "label") == {"A/c.png": "A"}
    assert cohort.samples[0].picture(15, Tiling()).shape == (10, 15, 3)


def test_an_ambiguous_tree_stops_training_and_not_prediction(tmp_path):
    write_images(tmp_path, *(f"{top}/{inner}/1.png" for top in "AB" for inner in "xy"))
    assert said(read_cohort(tmp_path, DEFAULT).problems, "--class-level 2").blocking
    assert read_cohort(tmp_path, Settings(class_level=2)).classes == ["x", "y"]
    assert read_cohort(tmp_path, Settings(patient_pattern="^([AB])/")).classes == ["x", "y"]
    predicted = read_inputs([tmp_path], DEFAULT)
    assert (len(predicted.samples), predicted.problems) == (4, ())


@pytest.mark.parametrize(("word", "blocks"), [("patient", True), ("K", False)])
def test_a_given_split_that_cuts_an_id_blocks_only_if_it_is_the_patient(tmp_path, word, blocks):
    names = [f"train/{'AB'[p % 2]}/{word}{p}_{n}.png" for p in range(6) for n in range(2)]
    write_images(tmp_path, *names, f"test/A/{word}4_2.png")
    cohort = read_cohort(tmp_path, DEFAULT)
    assert said(training_problems(cohort, DEFAULT), f"{word}4", "leakage").blocking == blocks
    assert cohort.notes()[0].startswith("Patients are from an id in the file names")
    unnamed = read_cohort(tmp_path, Settings(patient_pattern="none"))
    assert (set(column(unnamed, "patient").values()), unnamed.problems) == ({None}, ())


def test_masks_are_counted_and_magnifications_are_not_pooled_unsaid(tmp_path):
    write_images(tmp_path, "40X/A/1.png", "40X/A/1_mask.png", "40X/B/2.png", "100X/A/3.png")
    cohort = read_cohort(tmp_path, DEFAULT)
    assert (cohort.classes, cohort.passed_over) == (["A", "B"], {"label masks": 1})
    assert not said(cohort.problems, "several magnifications (40X, 100X)").blocking
