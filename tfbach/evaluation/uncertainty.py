"""How far a figure could be off: intervals over resampled units, and standard errors over folds."""

from collections.abc import Callable

import numpy as np
import pandas as pd

RESAMPLES = 1000
_TAIL = 0.025
_WEIGHTS_AT_ONCE = 1_000_000

Key = tuple[str, str]
Figures = dict[Key, np.ndarray]
Measure = Callable[[np.ndarray], Figures]


def resampled(measure: Measure, units: np.ndarray, repeats: np.ndarray, seed: int) -> Figures:
    """Returns the figures of `RESAMPLES` draws of whole units, with replacement.

    Args:
        measure: Gives the figures for each column of a matrix of row weights.
        units: Each row's unit, numbered from 0 with no gap.
        repeats: Each row's repeat. The draws take them in turn, one each, because averaging over
            repeats would narrow the interval without any new sample.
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


def interval(draws: np.ndarray, units: int) -> list[float] | None:
    """Returns the 95% interval of a figure that rests on so many units, if it has one."""
    draws = draws[~np.isnan(draws)]
    if units < 2 or not len(draws):
        return None
    # Resampling cannot invent a mistake, so a perfect score would get no width at all. It gets
    # the exact binomial (Clopper-Pearson) bound for that many units, and so does a score of zero.
    bound = _TAIL ** (1 / units)
    if np.allclose(draws, 1):
        return [bound, 1.0]
    if np.allclose(draws, 0):
        return [0.0, 1 - bound]
    return np.quantile(draws, [_TAIL, 1 - _TAIL]).clip(0, 1).tolist()


def standard_errors(measure: Measure, folds: np.ndarray, repeats: np.ndarray) -> dict[Key, float]:
    """Returns each figure's standard deviation over folds, divided by the root of their number.

    Folds in which a figure is undefined do not count. Repeats score the same samples again, so
    their squared errors are averaged, not pooled.
    """
    names, first_rows = np.unique(folds, return_index=True)
    by_fold = _in_chunks(
        measure,
        lambda columns: (folds[:, None] == names[columns]).astype(float),
        len(folds),
        len(names),
    )
    errors = pd.DataFrame(by_fold).groupby(repeats[first_rows]).sem()
    return np.sqrt((errors**2).mean()).to_dict()


def _in_chunks(
    measure: Measure, weights: Callable[[np.ndarray], np.ndarray], rows: int, columns: int
) -> Figures:
    step = max(1, _WEIGHTS_AT_ONCE // rows)
    chunks = np.split(np.arange(columns), range(step, columns, step))
    parts = [measure(weights(chunk)) for chunk in chunks]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
