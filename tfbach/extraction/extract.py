"""Encodes the patches whose features are not in the cache yet."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from itertools import groupby, islice
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tfbach import progress
from tfbach.cohort.kinds.features import FeatureSample
from tfbach.cohort.names import gathered
from tfbach.cohort.sample import Sample
from tfbach.errors import Problem, TfbachError
from tfbach.extraction.cache import CacheFile, features_folder
from tfbach.extraction.engines.engine import NO_ENCODER
from tfbach.extraction.grids import ArrayGrid, FileRows, JoinedGrid, PiecedGrid
from tfbach.extraction.patches import PatchRequest, readable_patches, stream_patches
from tfbach.extraction.prefetch import Job, prefetched
from tfbach.extraction.views import UPRIGHT, View, encode_views
from tfbach.imaging.grids import Tiling

# A request's position, and a patch, its features in each view, or a problem.
Item = tuple[int, Any]


class Extracted(NamedTuple):
    """The samples that can be read, each with its features, and the problems of the rest."""

    grids: list[tuple[Sample, JoinedGrid]]
    problems: list[Problem]


class _UnreadableError(Exception):
    """Ends the writing of one sample's features. Its argument is the problem."""


def extract(
    samples: Sequence[Sample], views: Sequence[View], folder: Path | None = None
) -> Extracted:
    """Returns the samples' features, and encodes those that `folder` lacks.

    Args:
        samples: Samples of any kind that has a file.
        views: From `views_of`.
        folder: Where the features are kept. By default, the cache.
    """
    members = [member for sample in samples for member in sample.members]
    pixels = [] if views and views[0].engine.source else members
    pixels = [member for member in pixels if not member.feature_source]
    cached = dict(zip(map(id, pixels), _cached(pixels, views, folder), strict=True))
    done = Extracted([], [])
    with progress.task("Reading feature files", len(members) - len(pixels) or 1) as advance:
        for sample in samples:
            found = [cached[id(m)] if id(m) in cached else _own(m, views) for m in sample.members]
            advance(sum(id(member) not in cached for member in sample.members))
            if messages := [each for each in found if isinstance(each, str)]:
                done.problems.append(Problem(sample.id, messages[0]))
            else:
                grids = [each for each in found if isinstance(each, JoinedGrid)]
                done.grids.append((sample, JoinedGrid.of_members(grids)))
    return done


def _cached(
    samples: Sequence[Sample], views: Sequence[View], folder: Path | None
) -> list[JoinedGrid | str]:
    """Returns each sample's features, or why it cannot be read."""
    folder = folder or features_folder()
    # For each sample, and for each view, the files of its pieces.
    files = [[CacheFile.all_of(sample, view, folder) for view in views] for sample in samples]
    failures = _encode_lacking(samples, views, files)

    def grid(sample: Sample, own: list[list[CacheFile]]) -> JoinedGrid | str:
        if failed := [failures[f.key] for pieces in own for f in pieces if f.key in failures]:
            return failed[0]
        by_view = zip(views, own, strict=True)
        return JoinedGrid(
            tuple((v.treatment, PiecedGrid(pieces, sample.grid(v.tiling))) for v, pieces in by_view)
        )

    return list(map(grid, samples, files))


def _encode_lacking(
    samples: Sequence[Sample], views: Sequence[View], files: Sequence[list[list[CacheFile]]]
) -> dict[str, str]:
    """Writes the files that are missing or damaged. Returns why any failed, by its key."""
    # Requests that lack the same engines and treatments share a stream, and so share batches.
    pending: dict[tuple[View, ...], list[tuple[PatchRequest, list[CacheFile]]]] = defaultdict(list)
    untiled = [replace(view, tiling=Tiling()) for view in views]
    seen: set[str] = set()
    for sample, own in zip(samples, files, strict=True):
        pairs = [(number, file) for number, pieces in enumerate(own) for file in pieces]
        lacking = [(n, file) for n, file in pairs if not (file.key in seen or file.is_intact())]
        seen.update(file.key for _, file in pairs)
        for cut, some in gathered(lacking, lambda p: (views[p[0]].tiling, p[1].span)).items():
            alike = tuple(untiled[number] for number, _ in some)
            pending[alike].append((PatchRequest(sample, *cut), [file for _, file in some]))
    failures: dict[str, str] = {}
    total = sum(len(file) for work in pending.values() for _, some in work for file in some)
    with progress.task("Encoding patches", total) as advance:
        for alike, work in pending.items():
            patches = stream_patches(request for request, _ in work)
            with closing(_encoded(patches, alike, advance)) as stream:
                for position, items in groupby(stream, itemgetter(0)):
                    try:
                        _write(written := work[position][1], items)
                    except _UnreadableError as error:
                        failures |= {file.key: error.args[0].message for file in written}
    return failures


def _own(sample: Sample, views: Sequence[View]) -> JoinedGrid | str:
    """Returns the features in a feature file, or why the model cannot take this sample."""
    wanted = views[0].engine.source
    if not isinstance(sample, FeatureSample):
        return NO_ENCODER
    if not wanted:
        return "is a feature file, and the model takes pixels. Give the slide itself."
    if not wanted.matches(sample.source):
        return (
            f"has {sample.source} for each patch, and the model takes {wanted}. Give files of the "
            "same extractor and patch size as in training."
        )
    try:
        grid = JoinedGrid(((UPRIGHT, PiecedGrid([FileRows.of(sample)], sample.patches)),))
        if not np.isfinite(grid.mean()).all():  # The mean is needed later, and is remembered.
            sample.features()
    except TfbachError as error:
        return str(error)
    return grid


def extract_in_memory(sample: Sample, views: Sequence[View]) -> JoinedGrid:
    """Returns one sample's features without using the cache."""
    by_tiling = gathered(views, lambda view: view.tiling)
    patches = readable_patches(PatchRequest(sample, tiling) for tiling in by_tiling)
    stream = groupby(_encoded(patches, by_tiling[views[0].tiling], bool), itemgetter(0))
    parts = []
    for (tiling, some), (_, items) in zip(by_tiling.items(), stream, strict=True):
        by_view = zip(*(features for _, features in items), strict=True)
        for view, rows in zip(some, by_view, strict=True):
            parts.append((view.treatment, ArrayGrid(np.stack(rows), sample.grid(tiling))))
    return JoinedGrid(tuple(parts))


def _encoded(items: Iterator[Item], views: Sequence[View], advance: Any) -> Any:
    """Replaces each patch of a stream by its features in each view. Batches span samples."""
    engines = [view.engine for view in views]
    size, lanes = max(engine.batch for engine in engines), min(engine.lanes for engine in engines)
    for engine in engines:
        _ = engine.encode  # Starts the engine once, before several threads would each start it.

    def encode(batch: list[Item]) -> list[Item]:
        patches = [item for _, item in batch if not isinstance(item, Problem)]
        rows = zip(*encode_views(views, np.stack(patches)) if patches else (), strict=True)
        return [(n, item if isinstance(item, Problem) else next(rows)) for n, item in batch]

    batches = iter(lambda: list(islice(items, size)), [])
    with ThreadPoolExecutor(lanes) as pool:
        jobs = (Job(len(batch), size, partial(encode, batch)) for batch in batches)
        for count, future in prefetched(pool, jobs, size * lanes):
            yield from future.result()
            advance(count * len(views))


def _write(grids: Sequence[CacheFile], items: Iterable[Item]) -> None:
    with ExitStack() as stack:
        writers = [stack.enter_context(grid.writer()) for grid in grids]
        for _, item in items:
            if isinstance(item, Problem):
                raise _UnreadableError(item)
            for write, features in zip(writers, item, strict=True):
                write(features)
