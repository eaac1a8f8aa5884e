"""Finds the files of a manifest that leaves out their folders or extensions."""

import os
from collections import defaultdict
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from tfbach.cohort.labels import plain_number
from tfbach.cohort.names import folded
from tfbach.cohort.reading.entries import Entry, Findings
from tfbach.cohort.reading.pairing import is_slide_file
from tfbach.cohort.reading.tables.cells import is_file_name
from tfbach.imaging.feature_files import has_feature_suffix, is_feature_file
from tfbach.phrases import counted, some

_MOST_SPELLINGS = 4


class FileSearch:
    """The images and slides under a folder, which is walked once, when it is first searched."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.absolute()
        self._indexes: dict[int, dict[str, list[Path]]] = {}

    def as_written(self, name: str) -> Path:
        """Returns the path that a cell gives, which is absolute or relative to the folder."""
        return self.folder / os.path.expanduser(name)  # noqa: PTH111, as Path raises on ~x.png

    def is_there(self, name: str) -> bool:
        """Tells whether a file is where a cell says. A folder of DICOM files counts as one."""
        path = self.as_written(name)
        if os.path.isdir(path):  # noqa: PTH112, as this one never raises
            return any(path.glob("*.[dD][cC][mM]"))
        return os.path.lexists(path)

    def find(self, name: str) -> list[Path]:
        """Returns every file that `name` can stand for.

        `a1`, `A1.png` and `tiles/a1` all find `batch/tiles/a1.png`. If no file has that stem, `a1`
        finds `a1.ome.tif`, just as a TCGA slide's barcode finds `BARCODE.UUID.svs`.
        """
        parts = [part for part in name.split("/") if part not in ("", ".")]
        if not parts:
            return []
        index, key = self._index(len(parts)), folded("/".join(parts))
        found = index.get(key) or index.get(plain_number(key)) or index.get(f"{key}.*", [])
        if 1 < len(found) <= _MOST_SPELLINGS:  # Of names that differ in case, the same one wins.
            return [file for file in found if file.name.startswith(parts[-1])] or found
        return found

    @cached_property
    def _files(self) -> list[Path]:
        files, seen = [], set()
        for folder, inner, names in os.walk(self.folder, followlinks=True):
            # Links can lead to one folder twice, or in a circle.
            if (real := os.path.realpath(folder)) in seen:
                inner.clear()
                continue
            seen.add(real)
            inner[:] = sorted(name for name in inner if not name.startswith((".", "@eaDir")))
            place = Path(folder)
            files += [place / n for n in sorted(names) if is_file_name(n) and not n.startswith(".")]
        return files

    def _index(self, depth: int) -> dict[str, list[Path]]:
        """Lists the files by the last `depth` parts of their paths, with and without extension."""
        if depth not in self._indexes:
            index = self._indexes[depth] = defaultdict(list)
            for file in self._files:
                if len(parts := file.parts) < depth:
                    continue
                ending = folded("/".join(parts[-depth:]))
                stem = os.path.splitext(ending)[0]  # noqa: PTH122, as Path is far slower
                index[ending].append(file)
                index[stem].append(file)
                folder, slash, name = stem.rpartition("/")
                if "." in name:
                    index[f"{folder}{slash}{name.partition('.')[0]}.*"].append(file)
        return self._indexes[depth]


def with_files_found(
    entries: list[Entry], search: FileSearch, manifest: Path, findings: Findings
) -> list[Entry]:
    """Searches for each file that is not where its row says.

    A name with an extension is searched for only if no row's file is in place. Otherwise the file
    is simply missing, and another of its name in some other folder must not stand in for it.
    """
    in_place = any(os.path.isfile(entry.path) or search.is_there(entry.id) for entry in entries)  # noqa: PTH113
    kept, lost, ambiguous = [], [], {}
    for entry in entries:
        whole = is_file_name(entry.id)
        if in_place and (whole or search.is_there(entry.id)):
            kept.append(entry)
        elif len(found := _samples_among(search.find(entry.id))) == 1:
            kept.append(replace(entry, path=found[0]))
        elif found:
            ambiguous[entry.id] = found
        elif (whole and not has_feature_suffix(entry.path)) or os.path.lexists(entry.path):
            kept.append(entry)  # Opening it reports what is wrong.
        else:
            lost.append(entry.id)
    if ambiguous:
        name, found = next(iter(ambiguous.items()))
        files = some(file.relative_to(search.folder).as_posix() for file in found)
        findings.fault(
            manifest,
            f"has {counted(len(ambiguous), 'ambiguous name')} ({some(ambiguous)}): {name} could be "
            f"{files}. Give each file's path, or the folder of the right files with --folder.",
        )
    if lost:
        findings.fault(
            manifest,
            f"no image, slide or feature file under {search.folder} has the name of "
            f"{counted(len(lost), 'row')} ({some(lost)}). Give the files' folder with --folder, or "
            "their paths in the manifest.",
        )
    return kept


def _samples_among(files: list[Path]) -> list[Path]:
    """Leaves out what tools write under a slide's name: thumbnails, masks and coordinates."""
    if len(files) < 2:
        return files
    return [file for file in files if is_feature_file(file) or is_slide_file(file)] or files
