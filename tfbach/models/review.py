"""Tells which answers a person should check, and why."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import ceil
from typing import NamedTuple, Self, TypeVar

import numpy as np
import tensorflow as tf

# Where several apply, the last one is given.
REASONS = ("", "uncertain", "unfamiliar", "unvalidated")


class Rule(NamedTuple):
    """An input is unfamiliar if it lies `margin` times as far out as the usual training input.

    Attributes:
        references: The most training inputs to measure distances from.
        usual_share: The quantile of the training inputs' distances that counts as usual.
    """

    references: int
    usual_share: float
    margin: float = 1.1


SAMPLE_RULE = Rule(512, 0.95)
PATCH_RULE = Rule(4096, 0.99)
# So many samples fix the usual distance well, and more would only take memory.
MOST_SAMPLES = 16_384

Item = TypeVar("Item")


def thinned(samples: Sequence[Item]) -> Sequence[Item]:
    """Returns all the samples or, of more than `MOST_SAMPLES`, evenly spaced ones."""
    return samples[:: ceil(len(samples) / MOST_SAMPLES) or 1]


@dataclass(frozen=True, eq=False)
class Reviewer:
    """Flags an answer whose conformal set is not one class, or whose input is out of distribution.

    Attributes:
        least: The lowest probability at which a class is in the conformal set. At 0, no patients
            have validated the flag, and every answer is marked.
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
    def fit(
        cls,
        means: np.ndarray,
        units: Sequence[str],
        least: float,
        rule: Rule = SAMPLE_RULE,
        rare: np.ndarray | bool = False,
    ) -> Self:
        """Learns how far a training sample lies from the nearest sample of any other patient.

        Args:
            means: Each training sample's mean features.
            units: Its patient, or what stands in for one.
            least: The conformal threshold.
            rule: `PATCH_RULE`, if the inputs are single patches.
            rare: Marks inputs that lie far apart and must still be familiar, such as lesions.
        """
        centre, spread = means.mean(axis=0), means.std(axis=0)
        spread += spread.mean() / 10 + 1e-6  # Keeps a constant feature from dominating distances.
        return cls(least, centre, spread, means[:0], 0.0).extended(means, units, least, rule, rare)

    def extended(
        self,
        means: np.ndarray,
        units: Sequence[str],
        least: float,
        rule: Rule = SAMPLE_RULE,
        rare: np.ndarray | bool = False,
    ) -> Self:
        """Returns a reviewer with a new threshold, to which these samples are familiar too."""
        if not len(means):
            return replace(self, least=least)
        if self.limit == np.inf:  # A reviewer with no record of the training data.
            return self.fit(means, units, least)
        points, names = (
            (means - self.centre) / self.spread,
            np.unique(units, return_inverse=True)[1],
        )
        kept = np.unique(np.linspace(0, len(points) - 1, rule.references).astype(int))
        references = np.concatenate([self.references, points[kept]])
        owners = np.concatenate([np.full(len(self.references), -1), names[kept]])
        distances = _squared_distances(points, references).numpy()
        nearest = np.where(names[:, None] == owners, np.inf, distances).min(axis=1)
        groups = (nearest[np.isfinite(nearest) & among] for among in (True, rare))
        usual = [np.quantile(each, rule.usual_share) for each in groups if len(each)]
        limit = rule.margin**2 * max(usual, default=0)
        return replace(
            self, least=least, references=references, limit=max(self.limit, float(limit))
        )

    @property
    def validated(self) -> bool:
        """Whether any answer can pass unmarked."""
        return self.least > 0

    def __call__(self, probabilities: tf.Tensor, means: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns for each sample whether to review it, and whether it is unfamiliar."""
        points = (means - self.centre) / self.spread
        distances = _squared_distances(points, self.references)
        unfamiliar = ~(tf.reduce_min(distances, axis=1) <= self.limit)
        in_set = tf.reduce_sum(tf.cast(probabilities >= self.least, tf.float32), axis=1)
        return unfamiliar | tf.not_equal(in_set, 1), unfamiliar


def reason_numbers(review: tf.Tensor, unfamiliar: tf.Tensor, validated: bool) -> tf.Tensor:
    """Returns the position in `REASONS` of each answer's reason, given a reviewer's two flags."""
    numbers = tf.maximum(tf.cast(review, tf.int32), 2 * tf.cast(unfamiliar, tf.int32))
    return numbers if validated else tf.maximum(numbers, 3)


def _squared_distances(points: tf.Tensor, references: np.ndarray) -> tf.Tensor:
    lengths = tf.reduce_sum(points * points, axis=1, keepdims=True) + (references**2).sum(axis=1)
    return lengths - 2 * tf.matmul(points, references, transpose_b=True)
