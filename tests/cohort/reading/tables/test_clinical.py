import h5py
import numpy as np
import pytest

import tfbach
from tests import bags, tiny

EXPECTED = [("a.h5", "pos", "007"), ("b.h5", "pos", "007"), ("c.h5", "neg", "8")]
SLIDES = [("PATIENT", "FILENAME"), ("007", "a.h5"), ("007", "b.h5"), ("8", "c.h5")]
CLINICAL = [("PATIENT", "isMSIH"), ("8", "neg"), ("007", "pos"), ("9", "pos")]


def write_files(folder, tool="stamp"):
    for n, name in enumerate("abc"):
        bags.write_features(folder / f"{name}.h5", np.full((3, 4), n), tool)


def facts(data, **settings):
    cohort = tfbach.inspect(data, **settings)
    assert not cohort.failures()
    return [(sample.path.name, sample.label, sample.patient) for sample in cohort.samples]


@pytest.fixture
def stamp(tmp_path):
    write_files(tmp_path)
    tiny.write_manifest(tmp_path / "slide.csv", SLIDES)
    tiny.write_manifest(tmp_path / "clini.csv", CLINICAL)
    return tmp_path


@pytest.mark.parametrize("given", ["slide.csv", "clini.csv", "."])
def test_stamps_two_tables_are_joined_whichever_is_given(stamp, given):
    assert facts(stamp / given) == EXPECTED


def test_tables_and_files_may_lie_anywhere(tmp_path):
    write_files(tmp_path / "features")
    (tmp_path / "tables").mkdir()
    slides = tiny.write_manifest(tmp_path / "tables/slide.csv", SLIDES)
    wide = [(*row, "age" if n == 0 else n) for n, row in enumerate(CLINICAL)]
    places = {
        "folder": tmp_path / "features",
        "clinical": tiny.write_manifest(tmp_path / "c.csv", wide),
    }
    assert facts(slides, **places, label_column="isMSIH") == EXPECTED
    with pytest.raises(tfbach.TfbachError, match=r"'isMSIH', 'age'. Name one with --label-column"):
        facts(slides, **places)
    assert "--folder" in str(tfbach.inspect(slides).failures()[0])


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([*CLINICAL, ("8", "pos")], "patient 8 has the labels neg, pos"),
        ([*CLINICAL[:2], ("007", "NA")], "says that it is missing"),
        (CLINICAL[:2], "has no row for 1 patient .007."),
        ([("PATIENT", "isMSIH"), ("x", "neg")], "has no column with the files' patients"),
    ],
)
def test_what_is_wrong_with_a_clinical_table_is_said(stamp, rows, message):
    tiny.write_manifest(stamp / "clini.csv", rows)
    with pytest.raises(tfbach.TfbachError, match=message):
        raise tfbach.TfbachError(str(tfbach.inspect(stamp / "slide.csv").problems))


def test_a_folder_of_tcga_slides_takes_its_labels_from_the_gdcs_table(tmp_path):
    for n, case in enumerate(("A0CM", "A0D2")):
        bags.write_slide(tmp_path / f"x/TCGA-A2-{case}-01Z-00-DX1.{n}.svs", (1, 1, 3, 3), seed=n)
    rows = [
        ("case_id", "case_submitter_id", "grade"),
        ("u1", "TCGA-A2-A0CM", "G1"),
        ("u2", "TCGA-A2-A0D2", "G3"),
    ]
    found = facts(
        tmp_path / "x",
        clinical=tiny.write_manifest(tmp_path / "gdc.csv", rows),
        label_column="grade",
    )
    assert [row[1:] for row in found] == [("G1", "TCGA-A2-A0CM"), ("G3", "TCGA-A2-A0D2")]


def test_clams_table_finds_the_features_among_its_other_files(tmp_path):
    write_files(tmp_path / "h5_files", "clam")
    for folder in ("patches", "masks"):
        (tmp_path / folder).mkdir()
    for name in "abc":
        tiny.picture("red", 0).save(tmp_path / f"masks/{name}.jpg")
        with h5py.File(tmp_path / f"patches/{name}.h5", "w") as file:
            file["coords"] = np.zeros((3, 2))
    rows = [("case_id", "slide_id", "label"), *((p, name[0], label) for name, label, p in EXPECTED)]
    assert facts(tiny.write_manifest(tmp_path / "t.csv", rows)) == facts(tmp_path) == EXPECTED


@pytest.mark.parametrize(
    "other", [{"features": np.ones((3, 5))}, {"extractor": "conch"}, {"tool": "trident"}]
)
def test_files_of_another_width_extractor_or_patch_size_are_refused(stamp, other):
    bags.write_features(stamp / "c.h5", **{"features": np.ones((3, 4)), "tool": "stamp"} | other)
    (problem,) = tfbach.inspect(stamp / "slide.csv").failures()
    assert "different widths or extractors" in problem.message
    assert "in 1 file (c.h5)" in problem.message
