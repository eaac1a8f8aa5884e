"""Temperature scaling and conformal sets, both fitted on validation data."""

from collections.abc import Sequence
from math import ceil

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import softmax

TEMPERATURES = (0.05, 20.0)
TINY = 1e-38


def tempered(probabilities: np.ndarray, temperature: float) -> np.ndarray:
    """Divides the logits of `(orientations, samples, classes)`, and averages the orientations."""
    logits = np.log(np.maximum(probabilities, TINY, dtype=float))
    return softmax(logits / temperature, axis=-1).mean(axis=0)


def fit_temperature(probabilities: np.ndarray, labels: Sequence[int]) -> float:
    """Returns the temperature at which `tempered` has the least log loss.

    Its logarithm has a standard normal prior. Otherwise a few validation samples with no mistake
    would drive every probability to 0 or 1.
    """

    def loss(logarithm: float) -> float:
        of_labels = tempered(probabilities, np.exp(logarithm))[range(len(labels)), labels]
        return logarithm**2 / 2 - np.log(of_labels + TINY).sum()

    return float(np.exp(minimize_scalar(loss, bounds=np.log(TEMPERATURES), method="bounded").x))


def conformal_threshold(of_labels: np.ndarray, coverage: float) -> float:
    """Returns the lowest probability at which a class is in a sample's conformal set.

    Args:
        of_labels: The probability that each validation sample gave to its own label.
        coverage: The share of new samples whose set should hold their label. With too few
            samples to show that, the threshold is 0 and every set holds every class.
    """
    rank = ceil(round((len(of_labels) + 1) * coverage, 9))
    return float(np.sort(of_labels)[-rank]) if rank <= len(of_labels) else 0.0
