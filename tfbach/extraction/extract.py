"""Encodes the samples that the cache lacks."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, islice
from operator import itemgetter
from pathlib import Path

import numpy as np

from tfbach import progress
from tfbach.cohort.sample import Sample
from tfbach.errors import Problem
from tfbach.extraction.cache import FeatureGrid
from tfbach.extraction.engine import Engine
from tfbach.extraction.patches import stream_patches
from tfbach.files import cache_folder
from tfbach.models.time_distributed import CHUNK

Item = tuple[int, np.ndarray | Problem]


class _UnreadableError(Exception):
    """Ends the writing of one sample's features. Its argument is the problem."""


def extract(
    samples: Sequence[Sample], scale: float | None, engine: Engine, folder: Path | None = None
) -> tuple[list[tuple[Sample, FeatureGrid]], list[Problem]]:
    """Returns the samples that can be read, each with its features, and the problems of the rest.

    Args:
        samples: Images and regions.
        scale: The model's pixel size.
        engine: The encoder.
        folder: Where the features are kept. By default, the cache.
    """
    folder = folder or cache_folder() / "features"
    grids = [FeatureGrid.of(sample, scale, engine, folder) for sample in samples]
    missing = [
        (g, s) for g, s in dict(zip(grids, samples, strict=True)).items() if not g.is_intact()
    ]
    failures: dict[FeatureGrid, str] = {}
    if missing:
        patches = stream_patches([sample for _, sample in missing], scale)
        with progress.task("Encoding patches", sum(len(grid) for grid, _ in missing)) as advance:
            for position, items in groupby(_encoded(patches, engine, advance), itemgetter(0)):
                grid = missing[position][0]
                try:
                    grid.write(_features(items))
                except _UnreadableError as error:
                    failures[grid] = error.args[0].message
    pairs = list(zip(samples, grids, strict=True))
    return (
        [(sample, grid) for sample, grid in pairs if grid not in failures],
        [Problem(sample.id, failures[grid]) for sample, grid in pairs if grid in failures],
    )


def _encoded(items: Iterator[Item], engine: Engine, advance: progress.Advance) -> Iterator[Item]:
    """Replaces each patch of a stream by its features. Batches run on across samples."""
    while batch := list(islice(items, CHUNK)):
        patches = [item for _, item in batch if not isinstance(item, Problem)]
        features = iter(engine.encode(np.stack(patches)) if patches else ())
        advance(len(patches))
        for position, item in batch:
            yield position, item if isinstance(item, Problem) else next(features)


def _features(items: Iterable[Item]) -> Iterator[np.ndarray]:
    for _, item in items:
        if isinstance(item, Problem):
            raise _UnreadableError(item)
        yield item
