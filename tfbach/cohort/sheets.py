"""The cells of a CSV, TSV or xlsx file, as the text that the user sees in them."""

import csv
import datetime
import io
import json
import re
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from tfbach.errors import TfbachError

MAX_MANIFEST_BYTES = 50_000_000

# A row is its number as an editor or a spreadsheet shows it, and its cells.
Row = tuple[int, list[str]]
Score = Callable[[list[str]], int]

_DELIMITERS = ",;\t|"
_HEADER_WITHIN = 100
_ZIP = b"PK\x03\x04"
_OLD_EXCEL = b"\xd0\xcf\x11\xe0"


def read_rows(path: Path, score: Score) -> list[Row]:
    """Returns the rows that are not empty, from the header on, or all if there is no header.

    Args:
        path: The file, whose kind is told by its content.
        score: How much a row looks like the header, or 0. It picks the delimiter and the sheet.
    """
    try:
        _check_size(path, path.stat().st_size)
        data = path.read_bytes()
    except OSError as error:
        raise TfbachError(f"{path}: cannot be read ({error.strerror}). Check the path.") from error
    if data.startswith(_OLD_EXCEL):
        raise TfbachError(f"{path}: is an .xls or a locked workbook. Save it as .xlsx or CSV.")
    rows = _workbook(path, score) if data.startswith(_ZIP) else _delimited(path, data, score)
    scores = _scores(rows, score)
    return rows[scores.index(max(scores)) :]


def _check_size(path: Path, size: int) -> None:
    if size > MAX_MANIFEST_BYTES:
        raise TfbachError(
            f"{path}: holds {size:,} bytes, and a manifest may hold {MAX_MANIFEST_BYTES:,}. Check "
            "that it is the manifest, and save only the columns needed as CSV."
        )


def _scores(rows: list[Row], score: Score) -> list[int]:
    return [score(cells) for _, cells in rows[:_HEADER_WITHIN]] or [0]


def _filled(rows: Iterable[tuple[int, Iterable[str]]]) -> list[Row]:
    stripped = ((number, [cell.strip() for cell in cells]) for number, cells in rows)
    return [(number, cells) for number, cells in stripped if any(cells)]


def _delimited(path: Path, data: bytes, score: Score) -> list[Row]:
    try:
        # By the byte-order mark alone. A guess at a code page can turn good UTF-8 into nonsense.
        lines = io.StringIO(data.decode(json.detect_encoding(data)), newline="").readlines()
    except UnicodeDecodeError as error:
        row = data.count(b"\n", 0, error.start) + 1
        raise TfbachError(
            f'{path}: row {row} is not text in UTF-8. Save the file as "CSV UTF-8" or as .xlsx.'
        ) from error
    top = [line[:10_000] for line in lines if line.strip()][:_HEADER_WITHIN]

    def fit(delimiter: str) -> tuple[int, int]:
        rows = [
            next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)) for line in top
        ]
        return max(map(score, rows), default=0), sum(map(len, rows))

    reader = csv.reader(
        lines, delimiter=max(_DELIMITERS, key=fit), skipinitialspace=True, strict=True
    )
    rows: list[Row] = []
    start = 1
    try:
        for cells in reader:
            rows.append((start, cells))
            start = reader.line_num + 1
    except csv.Error as error:
        raise TfbachError(
            f"{path}: row {start} is not valid CSV ({error}). Check its quotation marks."
        ) from error
    return _filled(rows)


def _workbook(path: Path, score: Score) -> list[Row]:
    written = _load(path, data_only=False)
    sheets = {s.title: s for s in written.worksheets if s.sheet_state == "visible"}
    tops = {
        title: _filled(enumerate((map(_shown, r) for r in sheet.iter_rows(1, _HEADER_WITHIN)), 1))
        for title, sheet in sheets.items()
    }
    headed = [title for title in sheets if max(_scores(tops[title], score))]
    if len(headed) > 1:
        raise TfbachError(
            f"{path}: the sheets {', '.join(headed)} each look like a manifest. Hide or delete "
            "all but one."
        )
    return _filled(_sheet_rows(path, sheets[headed[0]] if headed else written.worksheets[0]))


def _load(path: Path, *, data_only: bool) -> Any:
    import openpyxl

    try:
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            _check_size(path, sum(part.file_size for part in zipfile.ZipFile(file).infolist()))
            return openpyxl.load_workbook(file, data_only=data_only, keep_links=False)
    except (zipfile.BadZipFile, OSError, KeyError, ValueError, TypeError, SyntaxError) as error:
        raise TfbachError(
            f"{path}: is not a readable .xlsx workbook ({error}). Save it again as .xlsx or CSV."
        ) from error


def _sheet_rows(path: Path, sheet: Any) -> Iterator[tuple[int, list[str]]]:
    # Walking the sheet's rectangle would cost a million rows for one stray formatted cell.
    cells = {place: cell for place, cell in sheet._cells.items() if cell.value is not None}
    if formulas := [place for place, cell in cells.items() if cell.data_type == "f"]:
        results = _load(path, data_only=True)[sheet.title]
        for place in formulas:
            cells[place] = result = results.cell(*place)
            if result.value is None and result.data_type == "n":
                raise TfbachError(
                    f"{path}: cell {result.coordinate} has a formula with no saved result. Open "
                    "the file in a spreadsheet program and save it again."
                )
    rows: dict[int, dict[int, str]] = {}
    for (row, column), cell in cells.items():
        rows.setdefault(row, {})[column] = _shown(cell)
    # A patient's cell is often merged down the rows of their images.
    for merged in sheet.merged_cells.ranges:
        value = rows.get(merged.min_row, {}).get(merged.min_col, "")
        for row in range(merged.min_row + 1, merged.max_row + 1):
            if row in rows:
                rows[row][merged.min_col] = value
    width = max((column for _, column in cells), default=0)
    for row in sorted(rows):
        yield row, [rows[row].get(column, "") for column in range(1, width + 1)]


def _shown(cell: Any) -> str:
    value = cell.value
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float) and value == int(value):
        digits = len(cell.number_format) if re.fullmatch("0+", cell.number_format) else 1
        return f"{int(value):0{digits}}"
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    return "" if value is None else str(value)
