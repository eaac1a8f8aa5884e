"""Computes every figure of the report from weighted rows of predictions."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from tfbach.evaluation.contrasts import Contrast, carcinoma_classes, share
from tfbach.evaluation.uncertainty import Figures, Key

OVERALL = "overall"
CARCINOMA = "carcinoma"
OPERATING_POINT = "operating point"
# The overall figures that are means over classes, and the figure of a class that each averages.
MEANS = {"balanced_accuracy": "sensitivity", "auc": "auc", "f1": "f1"}


def class_subject(label: str) -> str:
    """Returns the key of a class's figures, which no label can make `OVERALL` or `CARCINOMA`."""
    return f"class {label}"


class Scorer:
    """Computes figures that are keyed by subject and name, as in `(OVERALL, "accuracy")`.

    Args:
        scored: The rows.
        classes: The model's classes.
        order: The classes by severity, if they have such an order, for the weighted kappa.
        positive: The classes of an operating point, whose answers are in the column `positive`.

    Attributes:
        units: Each row's resampling unit, numbered from 0.
        contrasts: Each class against the rest, and carcinoma for BACH's classes, by subject.
    """

    def __init__(
        self,
        scored: pd.DataFrame,
        classes: Sequence[str],
        order: Sequence[str] = (),
        positive: Sequence[str] = (),
    ) -> None:
        self.units: np.ndarray = pd.factorize(scored["unit"], sort=True)[0]
        self.contrasts = {class_subject(name): Contrast.of(scored, [name]) for name in classes}
        present = [key for key, contrast in self.contrasts.items() if contrast.actual.any()]
        # An AUC needs samples of another class too.
        self._averaged = {
            "sensitivity": present,
            "f1": present,
            "auc": present if len(present) > 1 else [],
        }
        self._correct = scored["label"].to_numpy() == scored["prediction"].to_numpy()
        if carcinomas := carcinoma_classes(classes):
            self.contrasts[CARCINOMA] = Contrast.of(scored, carcinomas)
        if positive:
            called = scored["positive"].to_numpy(bool)
            self.contrasts[OPERATING_POINT] = replace(Contrast.of(scored, positive), called=called)
        index, steps = pd.Index(order or classes), np.arange(len(classes))
        self._sides = [
            np.eye(len(index))[index.get_indexer(scored[c])] for c in ("label", "prediction")
        ]
        self._costs = {"kappa": 1 - np.eye(len(index))}
        if len(order) > 2:
            self._costs["weighted_kappa"] = (steps[:, None] - steps) ** 2.0

    def figures(self, weights: np.ndarray) -> Figures:
        """Returns each figure for each column of `weights`.

        A mean over classes is NaN in a column that gives no weight to one of the table's classes.
        """
        figures = {
            (subject, name): values
            for subject, contrast in self.contrasts.items()
            for name, values in contrast.figures(weights).items()
        }

        def mean_over_classes(name: str) -> np.ndarray:
            values = [figures[key] for key in self.averaged(name)]
            return np.mean(values, axis=0) if values else np.full(weights.shape[1], np.nan)

        def accuracy(correct: np.ndarray) -> np.ndarray:
            return share(weights[correct].sum(axis=0), weights.sum(axis=0))

        if carcinoma := self.contrasts.get(CARCINOMA):
            figures[CARCINOMA, "accuracy"] = accuracy(carcinoma.actual == carcinoma.called)
        totals = [side.T @ weights for side in self._sides]
        for name, costs in self._costs.items():
            observed = ((self._sides[0] @ costs) * self._sides[1]).sum(axis=1) @ weights
            by_chance = (totals[0] * (costs @ totals[1])).sum(axis=0)
            figures[OVERALL, name] = 1 - share(observed * weights.sum(axis=0), by_chance)
        return figures | {
            (OVERALL, "f1"): mean_over_classes("f1"),
            (OVERALL, "accuracy"): accuracy(self._correct),
            (OVERALL, "balanced_accuracy"): mean_over_classes("balanced_accuracy"),
            (OVERALL, "auc"): mean_over_classes("auc"),
        }

    def averaged(self, mean: str) -> list[Key]:
        """Returns the classes' figures that make up one of the `MEANS`."""
        return [(subject, MEANS[mean]) for subject in self._averaged[MEANS[mean]]]

    def is_fixed(self, key: Key) -> bool:
        """Tells whether a figure is the sensitivity of a class predicted always or never."""
        subject, name = key
        called = self.contrasts[subject].called
        return name == "sensitivity" and bool(called.all() or not called.any())

    def support(self, key: Key) -> int:
        """Returns the number of independent units on which a figure rests."""
        subject, name = key
        if name in ("accuracy", "balanced_accuracy", *self._costs):
            return len(np.unique(self.units))
        if subject == OVERALL:
            return max(map(self.support, self.averaged(name)), default=0)
        contrast = self.contrasts[subject]
        actual = contrast.called if name in ("ppv", "npv") else contrast.actual
        positive, negative = (len(np.unique(self.units[rows])) for rows in (actual, ~actual))
        counts = {"specificity": negative, "npv": negative, "auc": min(positive, negative)}
        return counts.get(name, positive)
