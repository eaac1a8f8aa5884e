"""Differences between models on the same test samples, from a paired bootstrap of patients."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr, stdtrit

from tfbach.evaluation.scorer import OVERALL, Scorer
from tfbach.evaluation.uncertainty import TAIL, resampled

FIGURES = ("balanced_accuracy", "accuracy", "auc")


def differences(
    tables: Sequence[pd.DataFrame], classes: Sequence[str], seed: int = 0
) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    """Returns each model's figures, and for each pair the first's less the second's.

    Args:
        tables: Each model's answers for the same samples, with their `unit` and `repeat`.
        classes: The models' classes.
        seed: Seed of the resampling. Every model is scored on the same resamples.
    """
    values, draws = [], []
    for table in tables:
        scorer = Scorer(table, classes)
        values.append({n: scorer.figures(np.ones((len(table), 1)))[OVERALL, n][0] for n in FIGURES})
        draws.append(resampled(scorer.figures, scorer.units, table["repeat"].to_numpy(), seed))
    pairs = []
    for a, b in combinations(range(len(tables)), 2):
        pair = {}
        for name in FIGURES:
            weights = 1 / tables[0].groupby("label")["id"].transform("size")
            weights = weights * 0 + 1 if name == "accuracy" else weights
            gaps = draws[a][OVERALL, name] - draws[b][OVERALL, name]
            pair[name] = {
                "difference": _number(values[a][name] - values[b][name]),
                "interval": _interval(gaps, weights.groupby(tables[0]["unit"]).sum().to_numpy()),
            }
        pairs.append(pair.pop("balanced_accuracy") | pair)
    return [{name: _number(value) for name, value in each.items()} for each in values], pairs


def _interval(draws: np.ndarray, weights: np.ndarray) -> list[float] | None:
    """Returns the 95% interval, given the weight that each unit has in the figure.

    With few units the middle 95% of the draws is too narrow, so the tails are those at which it
    would equal Student's interval (Hesterberg's expanded percentile interval). A few heavy units
    count as few, by Kish's effective sample size.
    """
    draws, units = draws[~np.isnan(draws)], weights.sum() ** 2 / (weights**2).sum()
    if len(weights) < 2 or not len(draws):
        return None
    units = max(units, 2)
    tail = ndtr(np.sqrt(units / (units - 1)) * stdtrit(units - 1, TAIL))
    return np.quantile(draws, [tail, 1 - tail]).tolist()


def _number(value: float) -> float | None:
    return None if np.isnan(value) else float(value)
