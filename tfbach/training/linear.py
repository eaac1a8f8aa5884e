"""The linear head, which is solved and not trained in epochs."""

import math
import time
import warnings

import keras
import numpy as np

from tfbach.config import Settings
from tfbach.extraction.grids import mean_rows
from tfbach.training.batches import Examples
from tfbach.training.fit import Fit, history_table

MOST_ITERATIONS = 2000
# The logit of a class that no training sample has.
_NEVER = -30.0
# A larger matrix of features stays in float32, which halves its memory and the solver's time.
_MOST_FLOAT64_VALUES = 2**24


def fit_linear(head: keras.Model, train: Examples, validation: Examples, settings: Settings) -> Fit:
    """Fits logistic regression to standardised mean features, and puts it in the head's weights.

    Every orientation and altered copy of a sample is a row. The loss is the mean cross-entropy
    plus `penalty` / 2 times the sum of the squared weights.
    """
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    start = time.monotonic()
    owners = [number for number, grid in enumerate(train.grids) for _ in grid.treatments]
    treatments = [treatment for grid in train.grids for treatment in grid.treatments]
    rows = mean_rows([train.grids[number] for number in owners], train.width, treatments)
    rows = rows.astype(float) if rows.size < _MOST_FLOAT64_VALUES else rows
    labels = np.take(train.labels, owners)
    centre, scale = _standardise(rows)
    # With two classes scikit-learn has one vector of weights, where a softmax has two halves.
    halves = 2 if len(set(labels)) == 2 else 1
    regression = LogisticRegression(
        C=halves / (settings.penalty * len(rows)),
        class_weight="balanced" if settings.class_weights else None,
        max_iter=MOST_ITERATIONS,
    )
    # The run's summary reports a failure to converge, through `Fit.converged`.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        regression.fit(rows, labels)
    signs = np.array([-0.5, 0.5]) if halves == 2 else 1
    slopes = regression.coef_.T * signs / scale[:, None]
    kernel, bias = np.zeros((rows.shape[1], train.classes)), np.full(train.classes, _NEVER)
    kernel[:, regression.classes_] = slopes
    bias[regression.classes_] = regression.intercept_ * signs - centre @ slopes
    head.set_weights([kernel, bias])

    def curves(logits: np.ndarray, labels: np.ndarray) -> list[float]:
        losses = keras.losses.sparse_categorical_crossentropy(labels, logits, from_logits=True)
        return [float(np.mean(losses)), float(np.mean(logits.argmax(axis=1) == labels))]

    fitted = rows @ (kernel * scale[:, None]).astype(rows.dtype) + (bias + centre @ kernel)
    held_out = [math.nan] * 2
    if validation.grids:
        logits = mean_rows(validation.grids, train.width) @ np.float32(kernel) + bias
        held_out = curves(logits, np.array(validation.labels))
    history = history_table([curves(fitted, labels) + held_out])
    converged = bool(regression.n_iter_.max() < MOST_ITERATIONS)
    return Fit(head.get_weights(), 1, history, time.monotonic() - start, converged)


def _standardise(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Standardises each column in place, with no copy, and returns the means and deviations."""
    centre = rows.mean(axis=0, dtype=float)
    rows -= centre.astype(rows.dtype)
    scale = np.sqrt(np.einsum("ij,ij->j", rows, rows, dtype=float) / len(rows))
    scale[scale <= 1e-7 * np.abs(centre)] = 1  # A constant feature.
    rows /= scale.astype(rows.dtype)
    return centre, scale
