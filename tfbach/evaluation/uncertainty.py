"""Bootstrap intervals and standard errors over folds.

A *unit* is what is resampled whole: a patient or, where that is unknown, a slide or a run of files.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd

RESAMPLES = 1000
TAIL = 0.025
_WEIGHTS_AT_ONCE = 1_000_000

Key = tuple[str, str]
Figures = dict[Key, np.ndarray]
Measure = Callable[[np.ndarray], Figures]


def resampled(measure: Measure, units: np.ndarray, repeats: np.ndarray, seed: int) -> Figures:
    """Returns the figures of `RESAMPLES` draws of whole units, with replacement.

    Args:
        measure: Gives the figures for each column of a matrix of row weights.
        units: Each row's unit, numbered from 0 with no gap.
        repeats: Each row's repeat. Each draw uses the rows of one repeat, in rotation, because
            averaging over repeats would narrow the interval without any new sample.
        seed: The same seed draws the same units, whatever is measured.
    """
    random = np.random.default_rng(seed)
    count = units.max() + 1
    turns = np.unique(repeats)

    def weights(columns: np.ndarray) -> np.ndarray:
        times = random.multinomial(count, np.full(count, 1 / count), size=len(columns))
        in_turn = repeats[:, None] == turns[columns % len(turns)]
        return times.T.astype(float, order="C")[units] * in_turn

    return _in_chunks(measure, weights, len(units), RESAMPLES)


def interval(draws: np.ndarray, units: int, least: float = 0) -> list[float] | None:
    """Returns the 95% interval of a figure from its draws, or None with fewer than two `units`.

    The figure lies between `least` and 1, as a share does from 0 and a kappa from -1.
    """
    draws = draws[~np.isnan(draws)]
    if units < 2 or not len(draws):
        return None
    # Every resample of a perfect score is perfect, which would give an interval of no width. Scores
    # of 1 and 0 get the exact binomial (Clopper-Pearson) interval for that many units instead.
    bound = TAIL ** (1 / units)
    if np.allclose(draws, 1):
        return [bound, 1.0]
    if np.allclose(draws, 0) and least == 0:
        return [0.0, 1 - bound]
    return np.quantile(draws, [TAIL, 1 - TAIL]).clip(least, 1).tolist()


def by_fold(measure: Measure, folds: np.ndarray, repeats: np.ndarray) -> tuple[Figures, np.ndarray]:
    """Returns each figure in each fold, and each fold's repeat, from those of the rows."""
    names, first_rows = np.unique(folds, return_index=True)
    figures = _in_chunks(
        measure,
        lambda columns: (folds[:, None] == names[columns]).astype(float),
        len(folds),
        len(names),
    )
    return figures, repeats[first_rows]


def standard_errors(figures: Figures, repeats: np.ndarray) -> dict[Key, float]:
    """Returns each figure's standard deviation over folds, divided by the root of their number.

    The arguments are what `by_fold` returns. Folds in which a figure is undefined do not count.
    Repeats score the same samples again, so their squared errors are averaged, not pooled.
    """
    errors = pd.DataFrame(figures).groupby(repeats).sem()
    return np.sqrt((errors**2).mean()).to_dict()


def _in_chunks(
    measure: Measure, weights: Callable[[np.ndarray], np.ndarray], rows: int, columns: int
) -> Figures:
    step = max(1, _WEIGHTS_AT_ONCE // rows)
    chunks = np.split(np.arange(columns), range(step, columns, step))
    parts = [measure(weights(chunk)) for chunk in chunks]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
