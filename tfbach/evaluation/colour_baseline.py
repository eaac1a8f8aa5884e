"""A baseline that predicts a sample's label from its colours alone, and so from its stain."""

import warnings
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Self

import numpy as np
from pydantic import BaseModel

from tfbach import progress
from tfbach.cache_tables import FAULTS, cache_table
from tfbach.cohort.reading.probes import THREADS
from tfbach.cohort.sample import Sample
from tfbach.errors import TfbachError
from tfbach.imaging.grids import Tiling

PERCENTILES = (5, 25, 50, 75, 95)
# Each sample is decoded once more for this, so a large cohort is represented by so many.
MOST_SAMPLES = 2000
_SIDE = 256
_MEMORY = "colours-1.sqlite", "colours (sample TEXT PRIMARY KEY, percentiles BLOB)"


class ColourBaseline(BaseModel):
    """Logistic regression on five percentiles of each of red, green and blue."""

    classes: list[str]
    weights: list[list[float]]
    biases: list[float]

    @classmethod
    def fit(cls, samples: Sequence[Sample], tiling: Tiling) -> Self | None:
        """Returns the baseline of labelled samples, or None if they have no pixels."""
        from sklearn.linear_model import LogisticRegression

        found = colours_of(samples, tiling)
        labels = [sample.label for sample in samples if sample.id in found]
        if len(set(labels)) < 2:
            return None
        rows = np.stack([found[sample.id] for sample in samples if sample.id in found])
        centre, spread = rows.mean(axis=0), rows.std(axis=0) + 1e-3
        with warnings.catch_warnings(action="ignore"):
            fitted = LogisticRegression(class_weight="balanced", max_iter=500)
            fitted.fit((rows - centre) / spread, labels)
        weights = fitted.coef_ / spread
        biases = fitted.intercept_ - weights @ centre
        if len(weights) == 1:  # With two classes, scikit-learn scores only the second.
            weights, biases = np.vstack([0 * weights, weights]), np.append(0, biases)
        return cls(
            classes=fitted.classes_.tolist(), weights=weights.tolist(), biases=biases.tolist()
        )

    def predict(self, samples: Sequence[Sample], tiling: Tiling) -> list[str | None]:
        """Returns each sample's class, or None for one that is not looked at."""
        weights, found = np.array(self.weights), colours_of(samples, tiling)
        best = {name: np.argmax(weights @ row + self.biases) for name, row in found.items()}
        return [self.classes[best[s.id]] if s.id in best else None for s in samples]


def colours_of(samples: Sequence[Sample], tiling: Tiling) -> dict[str, np.ndarray]:
    """Returns the 15 percentiles of up to `MOST_SAMPLES` samples, by id, and remembers them."""
    pictured = (sample for sample in samples if not sample.feature_source)
    chosen = sorted(pictured, key=lambda sample: sample.content)[:MOST_SAMPLES]
    keys = {s.id: f"{s.content} {s.mpp} {tiling.scale} {tiling.patch}" for s in chosen}
    found, query = {}, "SELECT percentiles FROM colours WHERE sample = ?"
    with suppress(*FAULTS, ValueError, TypeError), cache_table(*_MEMORY) as database:
        for name, key in keys.items():
            if row := database.execute(query, [key]).fetchone():
                found[name] = np.frombuffer(row[0], count=3 * len(PERCENTILES))
    if not (new := [sample for sample in chosen if sample.id not in found]):
        return found
    pool = ThreadPoolExecutor(max(1, THREADS // 2))
    try:
        with progress.task("Measuring colours", len(new)) as advance:
            for sample, row in zip(new, pool.map(_colours, new, [tiling] * len(new)), strict=True):
                found |= {} if row is None else {sample.id: row}
                advance(1)
    finally:
        pool.shutdown(cancel_futures=True)
    rows = [(keys[sample.id], found[sample.id].tobytes()) for sample in new if sample.id in found]
    with suppress(*FAULTS), cache_table(*_MEMORY) as database:
        database.executemany("INSERT OR REPLACE INTO colours VALUES (?, ?)", rows)
    return found


def _colours(sample: Sample, tiling: Tiling) -> np.ndarray | None:
    try:
        checks = [member.watch() for member in sample.members]
        picture = sample.picture(_SIDE, tiling)
        for check in checks:
            check()
    except TfbachError:  # The file may have moved since it was encoded.
        return None
    pixels = picture.reshape(-1, 3)
    if sample.is_bag:  # A slide's colours are those of its tissue.
        grid = sample.grid(tiling)
        rows, cols = (
            np.arange(n) * m // n for n, m in zip(picture.shape, grid.shape, strict=False)
        )
        tissue = ~np.isnan(grid.spread(np.ones(len(grid))))[np.ix_(rows, cols)]
        pixels = picture[tissue] if tissue.any() else pixels
    return np.percentile(pixels, PERCENTILES, axis=0).ravel()
