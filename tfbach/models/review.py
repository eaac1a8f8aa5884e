"""Tells which answers a person should check."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import tensorflow as tf

MOST_REFERENCES = 512
# An input is unfamiliar when it lies this much further out than nearly all training samples do.
USUAL_SHARE, MARGIN = 0.95, 1.1


@dataclass(frozen=True, eq=False)
class Reviewer:
    """Flags an answer whose conformal set is not one class, or whose input is unfamiliar.

    Attributes:
        least: The lowest probability at which a class is in the conformal set.
        centre: The mean of the training samples' mean features.
        spread: The unit in which each feature's distance from the centre is measured.
        references: The mean features of training samples, in those units.
        limit: The largest squared distance to the nearest reference that is still familiar.
    """

    least: float
    centre: np.ndarray
    spread: np.ndarray
    references: np.ndarray
    limit: float

    @classmethod
    def fit(cls, means: np.ndarray, units: Sequence[str], least: float) -> Self:
        """Learns how far a training sample lies from the nearest sample of any other patient.

        Args:
            means: Each training sample's mean features.
            units: Its patient, or what stands in for one.
            least: The conformal threshold.
        """
        centre, spread = means.mean(axis=0), means.std(axis=0)
        spread += spread.mean() / 10 + 1e-6  # A feature that never fired must not count for all.
        points, names = (means - centre) / spread, np.unique(units, return_inverse=True)[1]
        kept = np.unique(np.linspace(0, len(points) - 1, MOST_REFERENCES).astype(int))
        distances = _squared_distances(points, points[kept]).numpy()
        nearest = np.where(names[:, None] == names[kept], np.inf, distances).min(axis=1)
        usual = nearest[np.isfinite(nearest)]
        limit = MARGIN**2 * np.quantile(usual, USUAL_SHARE) if len(usual) else 0
        return cls(least, centre, spread, points[kept], float(limit))

    def __call__(self, probabilities: tf.Tensor, means: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns for each sample whether to review it, and whether it is unfamiliar."""
        distances = _squared_distances((means - self.centre) / self.spread, self.references)
        unfamiliar = ~(tf.reduce_min(distances, axis=1) <= self.limit)
        in_set = tf.reduce_sum(tf.cast(probabilities >= self.least, tf.float32), axis=1)
        return unfamiliar | tf.not_equal(in_set, 1), unfamiliar


def flags(
    reviewer: Reviewer | None, probabilities: tf.Tensor, means: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """Calls a reviewer. A run that has none cannot vouch for anything, so all is for review."""
    if reviewer:
        return reviewer(probabilities, means)
    return probabilities[:, 0] > -1, probabilities[:, 0] < -1


def _squared_distances(points: tf.Tensor, references: np.ndarray) -> tf.Tensor:
    lengths = tf.reduce_sum(points * points, axis=1, keepdims=True) + (references**2).sum(axis=1)
    return lengths - 2 * tf.matmul(points, references, transpose_b=True)
