import csv

import numpy as np
import pytest
import tifffile
from PIL import Image

from tests.cohort.making import pixels, write_geojson, write_images, write_manifest, write_slide
from tfbach.cohort.reading.reader import read_cohort, read_inputs
from tfbach.cohort.splits.checks import training_problems
from tfbach.cohort.splits.holdout import holdout
from tfbach.config import Settings
from tfbach.errors import TfbachError
from tfbach.imaging.grids import Tiling

DEFAULT = Settings()
PHOTOS = {"Benign/b045": "17", "InSitu/is058": "14", "Invasive/iv001": None, "Normal/n052": "17"}
REGION = """<Region Id="{}" Type="0" Text="{}" NegativeROA="0"><Attributes>{}</Attributes><Vertices>
<Vertex X="{x}" Y="9"/><Vertex X="300" Y="9"/><Vertex X="300" Y="400"/></Vertices></Region>"""


def write_xml(path, *regions):
    path.write_text(
        f"<Annotations><Annotation Id='1'><Regions>{''.join(regions)}</Regions></Annotation>"
        "</Annotations>"
    )


@pytest.fixture(scope="module")
def official(tmp_path_factory):
    top = tmp_path_factory.mktemp("download") / "ICIAR2018_BACH_Challenge"
    for name in PHOTOS:
        path = top / "Photos" / f"{name}.tif"
        path.parent.mkdir(parents=True)
        picture = np.zeros((1536, 2048, 3), np.uint16)
        picture[:20, :30] = pixels(name).astype(np.uint16) * 257
        tifffile.imwrite(path, picture, compression="zstd", resolution=(96, 96))
        (path.parent / "Thumbs.db").write_bytes(b"\xd0\xcf")
    (top / "Photos/.DS_Store").write_bytes(b"\0")
    rows = [f"{name.split('/')[1]}.tif,{name.split('/')[0]}\r" for name in PHOTOS]
    write_manifest(top / "Photos", *rows, name="microscopy_ground_truth.csv")

    for name in ("A01", "A10", "01", "20"):
        write_slide(top / "WSI" / f"{name}.svs", mpp=0.467)
    benign = '<Attribute Name="1" Id="0" Value="Benign"/>'
    write_xml(top / "WSI/A01.xml", REGION.format(1, "", benign, x=9))
    write_xml(
        top / "WSI/A10.xml",
        REGION.format(3, "Carcinoma in situ", "", x=9),
        REGION.format(5, "Invasive carcinoma", "", x=50),
    )
    write_images(top / "WSI", "thumbnails/A01_thumb.png", "gt_thumbnails/A01.png")
    return top


@pytest.mark.parametrize("data", ["Photos", "Photos/microscopy_ground_truth.csv"])
def test_official_photos_have_their_classes_patients_and_pixel_size(official, data):
    cohort = read_cohort(official / data, Settings(mpp=1))
    assert [(s.label, s.patient, s.mpp, s.grid(Tiling(0.42)).shape) for s in cohort.samples] == [
        (name.split("/")[0], patient, 0.42, (6, 8)) for name, patient in PHOTOS.items()
    ]
    assert not cohort.problems


def test_one_photo_is_recognised_however_it_is_listed(official, tmp_path):
    path = official / "Photos/Benign/b045.tif"
    relabelled = write_manifest(tmp_path, "path,label", f"{path},non-carcinoma")
    for cohort in (read_inputs([path], DEFAULT), read_cohort(relabelled, DEFAULT)):
        assert [(sample.mpp, sample.patient) for sample in cohort.samples] == [(0.42, "17")]


def test_official_slides_are_their_patients_and_the_rest_is_passed_over(official):
    cohort = read_cohort(official / "WSI", DEFAULT)
    assert [(s.id, s.label, s.patient) for s in cohort.samples] == [
        ("A01.svs#1", "Benign", "1"),
        ("A10.svs#3", "InSitu", "10"),
        ("A10.svs#5", "Invasive", "10"),
    ]
    assert cohort.passed_over == {"slides without annotations": 2, "thumbnails": 2}
    assert not cohort.problems


def test_the_top_folder_is_refused(official):
    for folder in (official, official.parent):
        with pytest.raises(TfbachError, match=r"Challenge/Photos.*Challenge/WSI"):
            read_cohort(folder, DEFAULT)


def test_a_resized_copy_has_the_patients_but_not_the_pixel_size(tmp_path):
    cohort = read_cohort(write_images(tmp_path, *(f"{name}.png" for name in PHOTOS)), DEFAULT)
    assert [(s.patient, s.mpp) for s in cohort.samples] == [(p, None) for p in PHOTOS.values()]


@pytest.mark.parametrize(
    ("names", "size"),
    [
        (["Benign/b045.png", "Normal/n052.png"], (700, 460)),
        (["Benign/b045.png", "Malignant/m045.png"], (2048, 1536)),
        (["Benign/b045.png", "Invasive/b046.png"], (2048, 1536)),
    ],
)
def test_another_cohorts_photos_are_not_mistaken_for_bach(tmp_path, names, size):
    for shade, name in enumerate(names):
        (tmp_path / name).parent.mkdir()
        Image.new("L", size, shade).save(tmp_path / name)
    assert {(s.patient, s.mpp) for s in read_cohort(tmp_path, DEFAULT).samples} == {(None, None)}


def test_another_cohorts_slide_is_not_mistaken_for_bach(tmp_path):
    write_slide(tmp_path / "A01.svs")
    write_geojson(tmp_path / "A01.geojson", ("Tumor", (0, 0, 99, 99)))
    assert read_cohort(tmp_path, DEFAULT).samples[0].patient is None


def test_the_real_photos_get_the_published_patients(shared):
    with (shared / "data/bach/patient_split.csv").open() as file:
        published = {row["path"]: row["patient"] or None for row in csv.DictReader(file)}
    for data in ("Photos", "Photos/microscopy_ground_truth.csv"):
        cohort = read_cohort(shared / "data/bach" / data, DEFAULT)
        found = {f"Photos/{s.label}/{s.path.name}": s.patient for s in cohort.samples}
        assert found == published
        assert {sample.mpp for sample in cohort.samples} == {0.42}


def test_the_real_patient_split_is_sound_and_obeyed(shared):
    cohort = read_cohort(shared / "data/bach/patient_split.csv", DEFAULT)
    assert [*cohort.problems, *training_problems(cohort, DEFAULT)] == []
    (fold,) = holdout(cohort.samples, DEFAULT).folds
    assert (len(fold.train + fold.validation), len(fold.test)) == (268, 132)


def test_the_real_slide_is_patient_3(shared):
    cohort = read_cohort(shared / "data/bach/WSI", DEFAULT)
    assert [sample.id for sample in cohort.samples] == [f"A03.svs#{n}" for n in (1, 2, 5, 6, 8, 11)]
    assert {sample.patient for sample in cohort.samples} == {"3"}
    assert cohort.classes == ["InSitu", "Invasive"]
