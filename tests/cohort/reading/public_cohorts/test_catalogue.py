"""Miniature copies of the published cohorts, in the layouts of their downloads."""

import gzip
import hashlib
import zipfile

import h5py
import numpy as np
import pandas as pd
import pytest

from tests.cohort.making import pixels, said, write_images, write_manifest, write_slide
from tfbach.cohort.reading.annotation_files import AnnotationFinder
from tfbach.cohort.reading.entries import Findings
from tfbach.cohort.reading.listing import list_files, with_facts
from tfbach.cohort.reading.reader import read_cohort, read_inputs
from tfbach.cohort.splits.checks import training_problems
from tfbach.config import Settings
from tfbach.errors import TfbachError
from tfbach.extraction.patches import PatchRequest, readable_patches

DEFAULT = Settings()
ASAP = """<ASAP_Annotations><Annotations><Annotation Name="a" Type="Polygon" PartOfGroup="_0">
<Coordinates><Coordinate Order="0" X="9" Y="9"/><Coordinate Order="1" X="300" Y="9"/>
<Coordinate Order="2" X="300" Y="400"/></Coordinates></Annotation></Annotations></ASAP_Annotations>
"""


def facts(items, *names):
    return [tuple(getattr(item, name) for name in names) for item in items]


def entries(folder):
    findings = Findings()
    listed = list_files(folder, "", DEFAULT, AnnotationFinder(), findings)
    return sorted(with_facts(listed, folder, DEFAULT, findings), key=lambda e: e.path.name)


def breakhis(kind, case, power):
    return f"SOB_{kind}-14-{case}-{power}-001.png"


def test_breakhis_has_two_classes_cases_as_patients_and_four_pixel_sizes(tmp_path):
    sections = [
        ("benign", "B_A", "22549AB"),
        ("benign", "B_F", "22549G"),
        ("malignant", "M_DC", "9"),
    ]
    sizes = {40: 0.49, 100: 0.2, 200: 0.1, 400: 0.05}
    for label, kind, case in sections:
        folder = f"BreaKHis_v1/histology_slides/breast/{label}/SOB/{kind}/SOB_{kind}_14-{case}"
        write_images(tmp_path, *(f"{folder}/{p}X/{breakhis(kind, case, p)}" for p in sizes))
    cohort = read_cohort(tmp_path, DEFAULT)
    patients = [("benign", "14-22549"), ("benign", "14-22549"), ("malignant", "14-9")]
    assert facts(cohort.samples, "label", "patient", "mpp") == [
        (*patient, mpp) for patient in patients for mpp in sizes.values()
    ]
    assert not cohort.problems
    assert "BreakHis" in cohort.notes()[0]
    assert {sample.mpp for sample in read_cohort(tmp_path, Settings(mpp=1)).samples} == {1}


@pytest.mark.parametrize(
    ("folders", "classes"),
    [(["adenosis/", "ductal/"], ["adenosis", "ductal"]), (["", ""], ["benign", "malignant"])],
)
def test_breakhis_takes_its_classes_from_names_only_without_folders(tmp_path, folders, classes):
    names = [breakhis("B_A", 1, 40), breakhis("M_DC", 2, 40)]
    write_images(tmp_path, *map(str.__add__, folders, names))
    assert read_cohort(tmp_path, DEFAULT).classes == classes


def test_a_split_that_cuts_through_breakhis_patients_blocks(tmp_path):
    names = {"train": breakhis("B_A", "7AB", 40), "test": breakhis("B_A", "7CD", 40)}
    write_images(tmp_path, *(f"{part}/benign/{name}" for part, name in names.items()))
    found = training_problems(read_cohort(tmp_path, DEFAULT), DEFAULT)
    assert said(found, "patient 14-7 is in different parts").blocking


@pytest.mark.parametrize("folder", ["{p}/{c}/", "{c}/", "{p}/", "all/", "archive/{p}/{c}/"])
def test_idc_has_its_classes_and_patients_however_it_is_sorted(tmp_path, folder):
    tiles = [(c, p) for p in ("8863", "10253") for c in "01"]
    name = folder + "{p}_idx5_x51_y101_class{c}.png"
    write_images(tmp_path, *(name.format(p=p, c=c) for c, p in tiles))
    assert sorted(facts(read_cohort(tmp_path, DEFAULT).samples, "label", "patient")) == sorted(
        tiles
    )


def test_kaggles_second_copy_of_idc_is_passed_over(tmp_path):
    names = [f"{p}/{c}/{p}_idx5_x1_y1_class{c}.png" for p in (7, 8) for c in (0, 1)]
    write_images(tmp_path, *names)
    write_images(tmp_path / "IDC_regular_ps50_idx5", *names)
    cohort = read_cohort(tmp_path, DEFAULT)
    assert ([s.id for s in cohort.samples], cohort.classes) == (names, ["0", "1"])
    assert (sum(cohort.passed_over.values()), cohort.problems) == (4, ())


def test_bracs_has_its_split_and_the_patients_of_its_workbook(tmp_path):
    names = ["test/0_N/BRACS_3_N_1", "train/0_N/BRACS_1_N_1", "train/6_IC/BRACS_2_IC_4"]
    names += ["val/6_IC/BRACS_4_IC_1"]
    for version in ("latest_version", "previous_versions/Version1_MedIA/Images"):
        write_images(tmp_path / "BRACS_RoI" / version, *(f"{name}.png" for name in names))
    cohort = read_cohort(tmp_path, DEFAULT)
    assert [sample.patient for sample in cohort.samples] == [f"BRACS_{n}" for n in (3, 1, 2, 4)]
    assert not said(cohort.problems, "BRACS.xlsx").blocking

    table = {"WSI Filename": [f"BRACS_{n}" for n in (1, 2, 3, 4)], "Patient Id": [30, 30, 8, 9]}
    pd.DataFrame(table).to_excel(tmp_path / "BRACS.xlsx", index=False)
    for data in (tmp_path, tmp_path / "BRACS_RoI/latest_version"):
        assert facts(read_cohort(data, DEFAULT).samples, "label", "patient", "part", "mpp") == [
            ("0_N", "8", "test", 0.25),
            ("0_N", "30", "train", 0.25),
            ("6_IC", "30", "train", 0.25),
            ("6_IC", "9", "validation", 0.25),
        ]
    (tmp_path / "BRACS.xlsx").write_text("cut short")
    assert said(read_cohort(tmp_path, DEFAULT).problems, "BRACS.xlsx", "Download").blocking


def test_bracs_slides_are_labelled_by_type(tmp_path):
    write_slide(tmp_path / "BRACS_WSI/train/Group_BT/Type_N/BRACS_1.svs")
    write_slide(tmp_path / "BRACS_WSI/test/Group_MT/Type_IC/BRACS_2.svs")
    assert facts(entries(tmp_path), "label", "part") == [("Type_N", "train"), ("Type_IC", "test")]


@pytest.mark.parametrize("release", ["challenge", "bucket"])
def test_camelyon16_has_labels_parts_and_outlines(tmp_path, release):
    folders = {"normal_001": "training/normal", "tumor_001": "training/tumor"}
    folders |= {"test_001": "testing/images", "test_002": "testing/images"}
    for name, folder in folders.items():
        write_slide(tmp_path / (folder if release == "challenge" else "images") / f"{name}.tif")
    if release == "challenge":
        for part, name in (("training", "tumor_001"), ("testing", "test_001")):
            with zipfile.ZipFile(tmp_path / part / "lesion_annotations.zip", "w") as archive:
                archive.writestr(f"{name}.xml", ASAP)
        rows = "test_001,Tumor,IDC,Macro", "test_002,Normal,None,None"
        write_manifest(tmp_path / "testing", *rows, name="reference.csv")
        write_images(tmp_path, "testing/evaluation/evaluation_mask/tumor_001.png")
    else:
        for folder in ("annotations", "evaluation"):
            (tmp_path / folder).mkdir()
        for name in ("tumor_001", "test_001"):
            (tmp_path / f"annotations/{name}.xml").write_text(ASAP)
        rows = "image,type,class,center", "test_002.tif,normal,negative,0"
        write_manifest(tmp_path / "evaluation", *rows, name="reference.csv")
        write_slide(tmp_path / "masks/tumor_001_mask.tif")
        write_slide(tmp_path / "background_tissue/tumor_001_tissue.tif")
    assert facts(entries(tmp_path), "patient", "label", "part", "whole_slide") == [
        ("normal_001", "normal", "train", True),
        ("test_001", "tumor", "test", False),
        ("test_002", "normal", "test", True),
        ("tumor_001", "tumor", "train", False),
    ]
    assert facts(entries(tmp_path), "as_tissue") == [(True,)] * 4
    cohort = read_cohort(tmp_path, DEFAULT.replace(whole_slides=False))
    assert facts(cohort.samples, "kind", "label") == [("region", "tumor")] * 2
    assert not said(cohort.problems, "normal_001.tif", "no annotations").blocking
    assert len(cohort.problems) == 1


def test_photos_with_camelyons_names_stay_photos(tmp_path):
    write_images(tmp_path, "Normal/normal_001.tif", "Tumor/tumor_001.tif")
    cohort = read_cohort(tmp_path, DEFAULT)
    assert facts(cohort.samples, "label", "patient") == [("Normal", None), ("Tumor", None)]


@pytest.mark.parametrize("classes", [("", ""), ("IDC/", "ILC/")])
def test_tcga_slides_are_labelled_by_their_folders_or_else_by_barcode(tmp_path, classes):
    for number, (folder, tissue) in enumerate(zip(classes, ("01Z", "11A"), strict=True)):
        uuid = f"0a1b2c3d-0000-4000-8000-00000000000{number}"
        write_slide(tmp_path / f"{folder}{uuid}/TCGA-A2-A0CM-{tissue}-00-DX1.{uuid}.svs")
    labels = [name[:-1] for name in classes if name] or ["tumor", "normal"]
    assert facts(entries(tmp_path), "label", "patient") == [(c, "TCGA-A2-A0CM") for c in labels]
    with pytest.raises(TfbachError, match="is a slide with no annotations"):
        read_cohort(tmp_path, DEFAULT.replace(whole_slides=False))


def test_kaggles_patchcamelyon_is_labelled_by_its_table(tmp_path):
    a, b, c = sorted(hashlib.sha1(bytes([n])).hexdigest() for n in range(3))
    write_images(tmp_path, f"train/{a}.tif", f"train/{b}.tif", f"test/{c}.tif")
    write_manifest(tmp_path, "id,label", f"{b},0", f"{a},1", name="train_labels.csv")
    assert not said(read_cohort(tmp_path, DEFAULT).problems, "names no slides").blocking
    write_manifest(tmp_path, "id,wsi", f"{a},s1", f"{b},s2", name="patch_id_wsi_full.csv")
    for data in (tmp_path, tmp_path / "train", tmp_path / "train_labels.csv"):
        found = facts(read_cohort(data, DEFAULT).samples, "label", "patient", "part", "mpp")
        assert sorted(found) == [("0", "s2", None, 0.972), ("1", "s1", None, 0.972)]
    assert len(read_inputs([tmp_path], DEFAULT).samples) == 3


def test_patchcamelyons_hdf5_files_give_each_tile(tmp_path):
    for part in ("train", "valid", "test"):
        prefix = f"camelyonpatch_level_2_split_{part}"
        tiles = np.stack([pixels(f"{part}{n}", (96, 96)) for n in range(2)])
        for name, array in (("x", tiles), ("y", np.uint8([1, 0]).reshape(2, 1, 1, 1))):
            with h5py.File(tmp_path / f"{prefix}_{name}.h5", "w") as file:
                file[name] = array
        write_manifest(tmp_path, ",wsi", f"0,{part}_a", f"1,{part}_b", name=f"{prefix}_meta.csv")
    cohort = read_cohort(tmp_path, DEFAULT, deep=True)
    assert facts(cohort.samples[4:], "id", "label", "patient", "part") == [
        ("camelyonpatch_level_2_split_valid_x.h5#0", "1", "valid_a", "validation"),
        ("camelyonpatch_level_2_split_valid_x.h5#1", "0", "valid_b", "validation"),
    ]
    assert [*cohort.problems, *training_problems(cohort, DEFAULT)] == []
    read = readable_patches(PatchRequest(sample, cohort.tiling) for sample in cohort.samples[2:4])
    assert np.array_equal([p for _, p in read], [pixels(f"train{n}", (96, 96)) for n in range(2)])

    stack = tmp_path / "camelyonpatch_level_2_split_test_x.h5"
    assert len(read_inputs([stack], DEFAULT).samples) == 2
    stack.with_suffix(".h5.gz").write_bytes(gzip.compress(stack.read_bytes()))
    stack.unlink()
    with pytest.raises(TfbachError, match="gunzip"):
        read_cohort(tmp_path, DEFAULT)


def test_the_real_idc_and_breakhis(shared):
    idc = read_cohort(shared / "data/idc", DEFAULT)
    assert all(s.id.startswith(f"{s.patient}/{s.label}/") for s in idc.samples)
    assert len({sample.patient for sample in idc.samples}) == 60
    table = pd.read_csv(shared / "data/breakhis/patients.csv")
    samples = read_cohort(shared / "data/breakhis/100X", DEFAULT).samples
    assert {(f"100X/{s.id}", s.label, s.patient) for s in samples} == {
        *zip(table.path, table.label, table.patient, strict=True)
    }
