"""Sensitivity, specificity, AUC, predictive values and F1 of some classes against the rest.

Figures are computed for many columns of row weights at once. A fold has weights of 0 and 1, and a
resample has the number of times that each row was drawn. An undefined figure is NaN.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from tfbach.cohort.labels import label_key
from tfbach.evaluation.predictions import probability_column

_CARCINOMA = ("InSitu", "Invasive")
_NOT_CARCINOMA = ("Benign", "Normal")


def carcinoma_classes(classes: Sequence[str]) -> list[str]:
    """Returns the carcinomas among `classes` if those are three or four of BACH's, else none."""
    bach = {label_key(name) for name in _CARCINOMA + _NOT_CARCINOMA}
    keys = {label_key(name) for name in classes}
    if len(keys) < 3 or not keys <= bach:
        return []
    return [name for name in classes if label_key(name) in map(label_key, _CARCINOMA)]


def share(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """Returns `part / whole`, and NaN where `whole` is 0."""
    return part / np.where(whole > 0, whole, np.nan)


@dataclass(frozen=True)
class Contrast:
    """Some classes against the rest.

    Attributes:
        actual: For each row, whether its label is one of the classes.
        called: For each row, whether its prediction is one of the classes.
        score: For each row, the sum of the classes' probabilities.
    """

    actual: np.ndarray
    called: np.ndarray
    score: np.ndarray

    @classmethod
    def of(cls, scored: pd.DataFrame, positive: Sequence[str]) -> Self:
        """Sets the `positive` classes of a table of predictions against the others."""
        scores = [scored[probability_column(name)].to_numpy(float) for name in positive]
        return cls(
            actual=scored["label"].isin(positive).to_numpy(),
            called=scored["prediction"].isin(positive).to_numpy(),
            score=np.sum(scores, axis=0),
        )

    def figures(self, weights: np.ndarray) -> dict[str, np.ndarray]:
        """Returns each figure for each column of `weights`, which has a row for each prediction."""
        positives, negatives = self._ranked(self.actual), self._ranked(~self.actual)
        of_positives, of_negatives = weights[positives], weights[negatives]
        positive, negative = of_positives.sum(axis=0), of_negatives.sum(axis=0)

        # The AUC is the share of pairs in which the positive scores higher; a tie counts half.
        below = np.zeros((len(negatives) + 1, weights.shape[1]))
        np.cumsum(of_negatives, axis=0, out=below[1:])
        under = np.searchsorted(self.score[negatives], self.score[positives], "left")
        up_to = np.searchsorted(self.score[negatives], self.score[positives], "right")
        won = (of_positives * (below[under] + below[up_to])).sum(axis=0) / 2

        found = of_positives[self.called[positives]].sum(axis=0)
        cleared = of_negatives[~self.called[negatives]].sum(axis=0)
        called, uncalled = weights[self.called].sum(axis=0), weights[~self.called].sum(axis=0)
        return {
            "sensitivity": share(found, positive),
            "specificity": share(cleared, negative),
            "auc": share(won, positive * negative),
            "ppv": share(found, called),
            "npv": share(cleared, uncalled),
            "f1": share(2 * found, positive + called),
        }

    def roc(self) -> tuple[np.ndarray, np.ndarray]:
        """Returns the false and true positive rates at every threshold, from (0, 0) to (1, 1)."""
        thresholds = np.append(np.unique(self.score), np.inf)[::-1]

        def rate(rows: np.ndarray) -> np.ndarray:
            below = np.searchsorted(self.score[self._ranked(rows)], thresholds)
            return 1 - share(below, rows.sum())

        return rate(~self.actual), rate(self.actual)

    def _ranked(self, rows: np.ndarray) -> np.ndarray:
        return np.flatnonzero(rows)[np.argsort(self.score[rows])]
