import datetime

import openpyxl
import pytest

from tests.cohort.making import said, write_manifest
from tfbach.cohort.listing import Findings
from tfbach.cohort.manifests import list_manifest
from tfbach.cohort.sheets import MAX_MANIFEST_BYTES
from tfbach.errors import TfbachError

CLEAN = "path,label,patient,split,mpp\nx/a 1.png,Bénin,007,train,0.42\nx/b.png,NA,1e3,test,0.5\n"
MEANT = [("x/a 1.png", "Bénin", "007", "train", 0.42), ("x/b.png", "NA", "1e3", "test", 0.5)]
SEMICOLONS = CLEAN.replace(",", ";").replace("0.", "0,")


def read(path):
    findings = Findings()
    entries = list_manifest(path, findings)
    assert all(entry.path == path.parent / entry.id for entry in entries)
    return [(e.id, e.label, e.patient, e.part, e.mpp) for e in entries], findings.problems


def with_header(header):
    return header + CLEAN[CLEAN.index("\n") :]


def workbook(rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    return book


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CLEAN, "utf-8"),
        (CLEAN.replace("\n", "\r\n"), "utf-8-sig"),
        (CLEAN.replace("\n", "\r"), "utf-8"),
        (CLEAN.replace(",", "\t"), "utf-16"),
        (SEMICOLONS, "utf-8"),
        ("sep=;\n" + SEMICOLONS, "utf-8"),
        ("Cohort, second batch;;\n;;;;\n" + SEMICOLONS + ";;;;\n\n", "utf-8"),
        ("Image\n" + CLEAN, "utf-8"),
        (CLEAN.replace(",", " , ").replace("\n", "\n\n"), "utf-8"),
        (CLEAN.replace("/", "\\"), "utf-8"),
        (CLEAN.replace("0.42", '"0,42 µm"').replace("train", "Training"), "utf-8"),
        (CLEAN.replace("\n", ",notes,\n"), "utf-8"),
        (with_header(" Path,LABEL ,Patient ID,Split,MPP (µm)"), "utf-8"),
        (with_header("file_name,class,case_id,split,mpp"), "utf-8"),
    ],
)
def test_saved_or_typed_manifests_read_as_the_clean_one(tmp_path, text, encoding):
    (tmp_path / "m.csv").write_bytes(text.encode(encoding))
    assert read(tmp_path / "m.csv") == (MEANT, [])


def test_a_workbook_reads_as_its_cells_show(tmp_path):
    book = workbook(
        [
            ["Study 4"],
            [],
            [None, "Path", "Label", "Patient", "mpp"],
            [None, "a.png", True, 7, 0.42],
            [None, "b.png", 2.0, None, "0,5"],
            [None, "c.png", "NA", datetime.date(2020, 3, 1)],
        ]
    )
    book.active["D4"].number_format = "000"
    book.active.merge_cells("D4:D5")
    book.active["Z1000000"].number_format = "0.0"
    book.create_sheet("Notes", 0).append(["Collected in 2020"])
    book.save(tmp_path / "m.xlsx")
    assert read(tmp_path / "m.xlsx") == (
        [
            ("a.png", "TRUE", "007", None, 0.42),
            ("b.png", "2", "007", None, 0.5),
            ("c.png", "NA", "2020-03-01", None, None),
        ],
        [],
    )


def test_ambiguous_workbooks_are_refused(tmp_path):
    book = workbook([["path", "patient"], ["a.png", "=LEFT(A2,1)"]])
    book.save(tmp_path / "m.xlsx")
    with pytest.raises(TfbachError, match="B2 has a formula with no saved result"):
        read(tmp_path / "m.xlsx")
    book.create_sheet("Old").append(["path", "label"])
    book.save(tmp_path / "m.xlsx")
    with pytest.raises(TfbachError, match="Sheet, Old each look like a manifest"):
        read(tmp_path / "m.xlsx")


def test_each_bad_row_is_reported_by_its_number(tmp_path):
    rows, problems = read(
        write_manifest(
            tmp_path,
            "path,label,split,mpp",
            "a.png,A,train,0,42",
            "",
            ",A,train,",
            "c.png,A,fold1,",
            "d.png,A,test,fine",
            "e.png,A,test,72",
            "f.png,A",
        )
    )
    assert rows == [("e.png", "A", None, "test", None), ("f.png", "A", None, None, None)]
    assert said(problems, "row 2", "decimal comma").blocking
    assert said(problems, "row 4", "path is empty").blocking
    assert said(problems, "row 5", "'fold1'").blocking
    assert said(problems, "row 6", "'fine'").blocking
    assert not said(problems, "row 7", "ignored").blocking


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "is empty"),
        (b"a.png,A\n", "no header"),
        (b"path,label,Label\n", "more than one label column"),
        (b'path,label,note\na.png,A,"open\nb.png,B,\n', "row 2 is not valid CSV"),
        (b"PK\x03\x04cut short", "not a readable .xlsx"),
        (b"\xd0\xcf\x11\xe0old", "Save it as .xlsx"),
        (bytes(range(256)), "not text"),
        (CLEAN.encode("cp1252"), "row 2 is not text in UTF-8"),
    ],
)
def test_what_is_no_manifest_is_refused(tmp_path, data, message):
    (tmp_path / "m.csv").write_bytes(data)
    with pytest.raises(TfbachError, match=message):
        read(tmp_path / "m.csv")


def test_a_huge_file_is_refused(tmp_path):
    with (tmp_path / "m.csv").open("wb") as file:
        file.truncate(MAX_MANIFEST_BYTES + 1)
    with pytest.raises(TfbachError, match="a manifest may hold"):
        read(tmp_path / "m.csv")
