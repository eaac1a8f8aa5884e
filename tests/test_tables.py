import csv
import io

import pandas as pd
from hypothesis import example, given
from hypothesis import strategies as st

from tfbach.tables import read_csv, to_csv, write_csv


def test_a_spreadsheet_finds_no_formula_and_numbers_stay_numbers():
    table = pd.DataFrame({"=id": ["=1+1", "+ve", "-ve", "@home", "a=b"], "value": -0.5})
    header, *rows = csv.reader(io.StringIO(to_csv(table)))
    assert header == ["'=id", "value"]
    assert rows == [[cell, "-0.5"] for cell in ("'=1+1", "'+ve", "'-ve", "'@home", "a=b")]


@given(st.lists(st.text("'=+-@\t\n\", a1é", max_size=4), min_size=1))
@example(["007", "1e3", "2.50"])
@example(["NA", "", "None", "True", "'=a", "'a"])
@example(["a\r\nb", "a\rb"])
def test_text_and_floats_come_back_as_written(tmp_path_factory, cells):
    path = tmp_path_factory.mktemp("tables") / "table.csv"
    table = pd.DataFrame({"id": cells, "-p": 0.1 + 0.2})
    write_csv(table, path)
    assert read_csv(path, text=["id"]).to_dict("list") == table.to_dict("list")
