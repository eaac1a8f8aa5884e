"""Each file's digest, size and pixel size, remembered for as long as the file is unchanged."""

import os
import stat
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import accumulate, chain, groupby
from pathlib import Path
from typing import NamedTuple

from tfbach import progress
from tfbach.cache_tables import FAULTS, cache_table
from tfbach.cohort.file_identity import file_digest, file_stamp
from tfbach.errors import TfbachError
from tfbach.imaging.feature_files import feature_shape, has_feature_suffix
from tfbach.imaging.images import probe_image
from tfbach.imaging.slides import open_slide, slide_files

THREADS = min(8, 2 * (os.cpu_count() or 1))
_CHUNK_BYTES = 2**20

# Raise this version when a change to a reader makes the remembered probes wrong.
_DATABASE = "probes-2.sqlite"
_TABLE = (
    "probes (file TEXT PRIMARY KEY, version TEXT, digest TEXT, height INT, width INT, mpp REAL)"
)


class File(NamedTuple):
    """A path, and whether it is to be read as a slide."""

    path: Path
    slide: bool


class Probe(NamedTuple):
    """A file's digest, and what its header says. A feature file's size is that of its array.

    Attributes:
        stamp: The file's stamp, or None if it was written too recently for a change to show.
    """

    digest: str
    height: int
    width: int
    mpp: float | None
    stamp: str | None


class _State(NamedTuple):
    """What the file system says about a file, and about any other files of the same slide."""

    identity: str
    stamp: str
    files: list[Path]
    size: int


def probe_files(files: Iterable[File]) -> dict[File, Probe | TfbachError]:
    """Returns each file's probe, or the error that tells why it has none."""
    results: dict[File, Probe | TfbachError] = {}
    states = {}
    for file in dict.fromkeys(files):
        try:
            states[file] = _state(file)
        except TfbachError as error:
            results[file] = error
    results.update(_recall(states))
    fresh = [file for file in states if file not in results]
    if not fresh:
        return results

    lasting = {}
    pool = ThreadPoolExecutor(THREADS)
    try:
        with progress.task("Checking files", sum(states[f].size for f in fresh)) as advance:
            chunks = _chunks(fresh, states)
            probed = chain.from_iterable(
                pool.map(lambda some: [_probe(file, states[file]) for file in some], chunks)
            )
            for file, result in zip(fresh, probed, strict=True):
                results[file] = result
                if isinstance(result, Probe) and result.stamp:
                    lasting[file] = result
                advance(states[file].size)
    finally:
        pool.shutdown(cancel_futures=True)
        _remember(lasting, states)
    return results


def _chunks(files: list[File], states: dict[File, _State]) -> Iterator[list[File]]:
    """Joins small files into one job, since a job for each tile would cost more than its probe."""
    totals = accumulate(states[file].size for file in files)
    for _, group in groupby(zip(files, totals, strict=True), lambda pair: pair[1] // _CHUNK_BYTES):
        yield [file for file, _ in group]


def _unreadable(path: Path, error: OSError) -> TfbachError:
    if isinstance(error, FileNotFoundError):
        return TfbachError(f"{path}: no such file. Correct the path, or restore the file.")
    return TfbachError(
        f"{path}: cannot be read ({error.strerror}). Check the path and permissions."
    )


def _state(file: File) -> _State:
    try:
        state = file.path.stat()
        if not stat.S_ISREG(state.st_mode):
            raise TfbachError(f"{file.path}: is not a file. Give the path of an image or a slide.")
        files = slide_files(file.path)
        # Some network drives give every file the inode 0.
        identity = f"{state.st_dev} {state.st_ino or ascii(file.path)} {file.slide}"
        return _State(identity, file_stamp(files), files, state.st_size)
    except OSError as error:
        raise _unreadable(file.path, error) from error


def _probe(file: File, state: _State) -> Probe | TfbachError:
    started = time.time_ns()
    try:
        if file.slide:
            with open_slide(file.path) as slide:
                size, mpp = slide.size, slide.mpp
        elif has_feature_suffix(file.path):
            size, mpp = feature_shape(file.path), None
        else:
            info = probe_image(file.path)
            size, mpp = info.size, info.mpp
        digest = file_digest(state.files)
        changed = max(path.stat().st_ctime_ns for path in state.files)
        unchanged = file_stamp(state.files) == state.stamp
    except TfbachError as error:
        return error
    except OSError as error:
        return _unreadable(file.path, error)
    # A second write within one tick of the file system's clock would leave the times as they are.
    tick = 20_000_000 if changed % 10**9 else 2 * 10**9
    return Probe(
        digest, *size, mpp, state.stamp if unchanged and started - changed > tick else None
    )


def _recall(states: dict[File, _State]) -> dict[File, Probe]:
    query = "SELECT digest, height, width, mpp FROM probes WHERE file = ? AND version = ?"
    known = {}
    with suppress(*FAULTS), cache_table(_DATABASE, _TABLE) as database:
        for file, state in states.items():
            if row := database.execute(query, (state.identity, state.stamp)).fetchone():
                known[file] = Probe._make([*row, state.stamp])
    return known


def _remember(probes: dict[File, Probe], states: dict[File, _State]) -> None:
    rows = [(states[f].identity, probe.stamp, *probe[:4]) for f, probe in probes.items()]
    with suppress(*FAULTS), cache_table(_DATABASE, _TABLE) as database:
        database.executemany("INSERT OR REPLACE INTO probes VALUES (?, ?, ?, ?, ?, ?)", rows)
