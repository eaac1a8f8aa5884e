"""Chooses a manifest's path, label, patient, slide and split columns, by headings and values."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from tfbach.cohort.labels import label_key, plain_number
from tfbach.cohort.names import folded, gathered
from tfbach.cohort.reading.entries import part_named
from tfbach.cohort.reading.tables.cells import is_file_name, is_missing
from tfbach.cohort.reading.tables.file_search import FileSearch
from tfbach.cohort.reading.tables.headings import STANDARD_NAMES, plain_name, subject, words
from tfbach.errors import TfbachError
from tfbach.phrases import some

_YES, _NO = frozenset({"1", "true", "yes", "y"}), frozenset({"0", "false", "no", "n"})
_NO_IDS = _YES | _NO | {"case", "control", "m", "f", "male", "female"}
_PATIENT_ID = re.compile(r"(patient|pat|pt|p|case|subject|donor)[-_]?\d+|tcga-\w\w-\w{4}(-[\w-]+)?")
_CLASS_NAMES = frozenset(
    "benign malignant normal tumor tumour cancer insitu invasive dcis idc ilc".split()  # noqa: SIM905
)
_NO_GROUPS = frozenset({"site", "center", "centre", "hospital", "batch", "fold", "project"})
_PICTURES = frozenset({"mask", "masks", "thumbnail", "overlay", "preview"})
_MOST_CLASSES = 50
_FEWEST_GROUPS = 4
_NAMES_TRIED = 200


@dataclass(eq=False)
class Column:
    """A heading and the cells below it."""

    heading: str
    cells: list[str] = field(repr=False)

    @cached_property
    def keys(self) -> list[str]:
        """The cells without differences of case, spacing or `.0`. A missing value is empty."""
        key = {c: "" if is_missing(c) else plain_number(folded(c)) for c in set(self.cells)}
        return [key[cell] for cell in self.cells]

    @cached_property
    def values(self) -> set[str]:
        """The distinct keys that are not empty."""
        return set(self.keys) - {""}

    def mostly(self, test: Callable[[str], object]) -> bool:
        """Tells whether more than half of the filled cells pass a test."""
        counts = Counter(filter(None, self.keys))
        return 2 * sum(count for key, count in counts.items() if test(key)) > counts.total()

    def determines(self, other: "Column") -> bool:
        """Tells whether the rows that share a value here also share one in `other`."""
        seen: dict[str, str | int] = {}
        for row, (key, value) in enumerate(zip(self.keys, other.keys, strict=True)):
            if key and seen.setdefault(key, value or row) != (value or row):
                return False
        return True


class Columns:
    """The columns of a manifest, and what each is used for.

    Attributes:
        used: The column for each of path, label, patient, slide, site, split, annotations and mpp
            that the manifest has.
        doubts: A message for each of those roles that several columns could have. The likeliest
            column is in `used` meanwhile.
    """

    def __init__(
        self, columns: Sequence[Column], named: dict[str, Column], search: FileSearch
    ) -> None:
        """Recognises the columns, but for those that the user has `named`."""
        self._all = columns
        self.used = dict(named)
        self.doubts: dict[str, str] = {}
        for role in ("site", "annotations", "mpp"):
            self._use(role, self._standard(role))
        if "path" not in named:
            self._use("path", self._paths(search))
        if "path" not in self.used:
            return
        self._use("split", self._standard("split") or self._splits())
        if "patient" not in named:
            self._use("patient", self._patients())
        if "label" not in named:
            self._use("label", self._labels())
        if "patient" not in self.used or "" in self.used["patient"].keys:
            self._use("slide", self._slides())

    def unused(self) -> list[Column]:
        """Returns the columns that have no use."""
        return [column for column in self._all if column not in self.used.values()]

    def _use(self, role: str, candidates: Sequence[Column]) -> None:
        if candidates:
            self.used[role] = candidates[0]

    def _about(self, *subjects: str) -> list[Column]:
        return [c for about in subjects for c in self.unused() if subject(c.heading) == about]

    def _standard(self, role: str) -> list[Column]:
        """Returns the columns with one of a role's standard names, in order of preference."""
        by_name = gathered(self.unused(), lambda column: plain_name(column.heading))
        found = [by_name[name] for name in STANDARD_NAMES[role] if name in by_name]
        if found and len(found[0]) > 1:
            raise TfbachError(f"has more than one {role} column. Keep one.")
        return [column for same in found for column in same]

    def _doubt(self, role: str, rivals: Iterable[Column], remedy: str) -> None:
        headings = some((repr(column.heading) for column in rivals), most=20)
        self.doubts[role] = (
            f"the columns {headings} could each be the {role}, and they differ. {remedy}"
        )

    def _paths(self, search: FileSearch) -> list[Column]:
        standard = self._standard("path")
        if standard and standard[0].mostly(is_file_name):
            return standard
        headed = [*standard, *self._about("file", "slide", "specimen", "id")]
        # The column that `--patient-column` names may also hold the files' stems.
        others = [column for column in self._all if not _PICTURES & set(words(column.heading))]
        named = [c for c in dict.fromkeys([*headed, *others]) if c.mostly(is_file_name)]

        def files_found(column: Column) -> int:
            cells = column.cells[:: len(column.cells) // _NAMES_TRIED + 1]
            names = {cell.replace("\\", "/") for cell in cells}
            return sum(bool(search.is_there(name) or search.find(name)) for name in names)

        # Files called 1.png, 2.png... are also found by a row number, so headings come first.
        for likely in ([*named, *standard, *self._about("file")], headed, others):
            found = {column: files_found(column) for column in likely}
            if any(found.values()):
                return [max(found, key=found.__getitem__)]
        return named or headed

    def _splits(self) -> list[Column]:
        found = [column for column in self.unused() if _holds_parts(column)]
        found.sort(key=lambda column: subject(column.heading) != "split")
        if len({tuple(map(part_named, column.keys)) for column in found}) > 1:
            self._doubt("split", found, "Rename the right one to split, or use --split random.")
        return found or [column for column in self.unused() if _as_parts(column)]

    def _patients(self) -> list[Column]:
        standard = self._standard("patient")
        if standard and plain_name(standard[0].heading) == "patient" and standard[0].values:
            return standard
        # `case` may tell cases from controls.
        standard = [c for c in standard if c.values <= {"0", "1"} or not c.values <= _NO_IDS]
        worded = [column for column in self._about("person", "case") if _holds_ids(column)]
        # Of two ids for the same patients, a barcode is easier to read than a UUID.
        worded.sort(key=lambda column: "uuid" in words(column.heading))
        found = [c for c in dict.fromkeys([*standard, *worded]) if c.values]
        if len(found) > 1:
            # Patients can share a name, and `case_no` may count each patient's visits from 1.
            most = max(len(column.values) for column in found)
            found = [
                column
                for column in found
                if (len(column.values) >= min(most, _FEWEST_GROUPS) or column is found[0])
                and "name" not in words(column.heading)
            ] or found
        if not found:
            path = self.used["path"]
            if subject(path.heading) in ("person", "case") and not any(
                map(is_file_name, path.cells)
            ):
                return [path]
            found = [column for column in self.unused() if _holds_patient_ids(column)]
        if not found:
            return standard
        people = [column for column in found if subject(column.heading) == "person"]
        for choice in [found[0], *people[:1]]:
            if all(column.determines(choice) for column in found):
                return [choice]
        self._doubt("patient", found, "Name the right one with --patient-column.")
        return found

    def _labels(self) -> list[Column]:
        found = self._standard("label")
        if found and plain_name(found[0].heading) == "label":
            return found
        found = [column for column in found if column.values]
        # A label would replace those of a slide's outlines, so there it takes a standard name.
        outlines = self.used.get("annotations")
        if not found and not (outlines and outlines.values):
            few = [column for column in self.unused() if 0 < len(column.values) <= _MOST_CLASSES]
            varied = [column for column in few if len(column.values) > 1]
            found = [column for column in few if subject(column.heading) == "label"] or [
                column
                for column in varied
                if subject(column.heading) == "finding"
                or column.mostly(lambda key: label_key(key) in _CLASS_NAMES)
            ]
        found = found or self._standard("label")
        if not all(c.determines(found[0]) and found[0].determines(c) for c in found[1:]):
            self._doubt("label", found, "Name the right one with --label-column.")
        return found

    def _slides(self) -> list[Column]:
        """Returns the columns that group the files, as a slide groups its tiles, coarsest first."""
        files = len(self.used["path"].values)
        grouping = [c for c in self.unused() if _holds_ids(c) and len(c.values) < files]
        slides = [column for column in grouping if subject(column.heading) == "slide"]
        found = [c for c in grouping if len(c.values) >= _FEWEST_GROUPS and self._is_origin(c)]
        return sorted(found or slides, key=lambda column: len(column.values))

    def _is_origin(self, column: Column) -> bool:
        """Tells whether a column says where the tissue came from, unlike a running number."""
        about = subject(column.heading)
        if about == "slide":
            return True
        if about == "specimen" or plain_name(column.heading) == "id":
            return column.mostly(lambda key: len(key) > 2) or self._groups_one_class(column)
        return about in ("file", "id") and self._groups_one_class(column)

    def _groups_one_class(self, column: Column) -> bool:
        """Tells whether most groups have a single label, and each class has several groups."""
        if "label" not in self.used or _NO_GROUPS.intersection(words(column.heading)):
            return False
        labels = self.used["label"]
        pairs = set(zip(column.keys, labels.keys, strict=True))
        groups = len(column.values)
        return groups >= 2 * len(labels.values) and len(pairs) <= 1.25 * groups


def _holds_ids(column: Column) -> bool:
    """Tells whether the values could be ids, unlike yes and no, or probabilities."""
    return not column.values <= _NO_IDS and not column.mostly(re.compile(r"-?0?[.,]\d+").fullmatch)


def _holds_patient_ids(column: Column) -> bool:
    """Tells whether the values are such as `P07`, `patient_12` or TCGA's barcodes."""
    return (
        len(column.values) >= _FEWEST_GROUPS
        and subject(column.heading) not in ("slide", "specimen", "file", "label", "finding")
        and all(map(_PATIENT_ID.fullmatch, column.values))
    )


def _holds_parts(column: Column) -> bool:
    """Tells whether a column holds rows out of training, even if some of its values are unknown."""
    parts = set(map(part_named, column.values)) - {None, "train"}
    few = "test" in parts and len(column.values) <= 3
    return bool(parts) and (few or subject(column.heading) == "split" or column.mostly(part_named))


def _as_parts(column: Column) -> bool:
    """Rewrites a column of flags, such as `is_test`, as parts. Tells whether it was one."""
    named = [word for word in words(column.heading) if word not in ("is", "in", "set")]
    part = part_named(named[0]) if len(named) == 1 and named[0] != "valid" else None
    if part not in ("train", "test") or len(column.values) != 2 or column.values - _YES - _NO:
        return False
    other = "test" if part == "train" else "train"
    column.cells = [part if key in _YES else other if key else "" for key in column.keys]
    return True
