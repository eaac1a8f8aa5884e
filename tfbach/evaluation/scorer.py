"""Every figure of one table of predictions, under any weighting of its rows."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from tfbach.evaluation.contrasts import Contrast, carcinoma_classes, share
from tfbach.evaluation.uncertainty import Figures, Key

OVERALL = "overall"
CARCINOMA = "carcinoma"


def class_subject(label: str) -> str:
    """Returns the subject of a class's figures, distinct from the two above for any label."""
    return f"class {label}"


class Scorer:
    """Computes figures that are keyed by subject and name, as in `(OVERALL, "accuracy")`.

    Attributes:
        units: Each row's resampling unit, numbered from 0.
        contrasts: Each class against the rest, and carcinoma for BACH's classes, by subject.
    """

    def __init__(self, scored: pd.DataFrame, classes: Sequence[str]) -> None:
        self.units: np.ndarray = pd.factorize(scored["unit"], sort=True)[0]
        self.contrasts = {class_subject(name): Contrast.of(scored, [name]) for name in classes}
        self._classes = list(self.contrasts)
        self._correct = scored["label"].to_numpy() == scored["prediction"].to_numpy()
        if carcinomas := carcinoma_classes(classes):
            self.contrasts[CARCINOMA] = Contrast.of(scored, carcinomas)

    def figures(self, weights: np.ndarray) -> Figures:
        """Returns each figure for each column of `weights`."""
        figures = {
            (subject, name): values
            for subject, contrast in self.contrasts.items()
            for name, values in contrast.figures(weights).items()
        }

        def mean_over_classes(name: str) -> np.ndarray:
            values = np.array([figures[subject, name] for subject in self._classes])
            return share(np.nansum(values, axis=0), np.isfinite(values).sum(axis=0))

        def accuracy(correct: np.ndarray) -> np.ndarray:
            return share(weights[correct].sum(axis=0), weights.sum(axis=0))

        if carcinoma := self.contrasts.get(CARCINOMA):
            figures[CARCINOMA, "accuracy"] = accuracy(carcinoma.actual == carcinoma.called)
        return figures | {
            (OVERALL, "accuracy"): accuracy(self._correct),
            (OVERALL, "balanced_accuracy"): mean_over_classes("sensitivity"),
            (OVERALL, "auc"): mean_over_classes("auc"),
        }

    def support(self, key: Key) -> int:
        """Returns the number of independent units on which a figure rests."""
        subject, name = key
        if name in ("accuracy", "balanced_accuracy"):
            return len(np.unique(self.units))
        if subject == OVERALL:
            return max(self.support((each, name)) for each in self._classes)
        actual = self.contrasts[subject].actual
        positive, negative = (len(np.unique(self.units[rows])) for rows in (actual, ~actual))
        counts = {"sensitivity": positive, "specificity": negative, "auc": min(positive, negative)}
        return counts[name]
