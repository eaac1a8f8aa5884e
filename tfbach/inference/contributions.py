"""What each patch adds to an answer, by integrated gradients."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import cache

import keras
import numpy as np
import tensorflow as tf

from tfbach.config import Settings
from tfbach.extraction.grids import JoinedGrid
from tfbach.extraction.sequences import SCORING_VALUES, ragged, ragged_spec
from tfbach.extraction.views import Treatment
from tfbach.models.graph import without_dropout
from tfbach.models.heads.recurrence import TRAINING_ROWS, short_batches
from tfbach.models.preprocessing.scan import Scan

STEPS = 16


def explainer(
    head: keras.Model, settings: Settings, baseline: np.ndarray | float
) -> Callable[[JoinedGrid, int], np.ndarray]:
    """Returns the function from a grid and a class to the contribution of each patch.

    They add up to the class's log-odds, less those of a grid whose every patch is the baseline.
    With several orientations they are the mean over them.
    """
    head, scan = without_dropout(head), Scan.of(settings)
    spec = [ragged_spec(head.input.shape[-1]), tf.TensorSpec([], tf.int32)]

    @cache
    def traced(is_short: bool) -> Callable:
        with short_batches() if is_short else nullcontext():
            return tf.function(slopes, autograph=False).get_concrete_function(*spec)

    def slopes(sequences: tf.RaggedTensor, target: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(sequences.values)
            probabilities = head(sequences, training=True)  # The LSTM's gradient needs this mode.
            chosen = tf.one_hot(target, probabilities.shape[-1])
            own, rest = (tf.reduce_sum(probabilities * share, 1) for share in (chosen, 1 - chosen))
            log_odds = tf.math.log(own + 1e-30) - tf.math.log(rest + 1e-30)
        return tf.convert_to_tensor(tape.gradient(log_odds, sequences.values))

    def explain(grid: JoinedGrid, target: int) -> np.ndarray:
        total = np.zeros(len(grid))
        shares = (np.arange(STEPS, dtype=np.float32) + 0.5) / STEPS
        for orientation in range(settings.orientations):
            order = scan.sequence(grid.patches, orientation).ravel()
            change = grid.under(Treatment(orientation)).read(order) - np.float32(baseline)
            together = max(1, SCORING_VALUES // change.size)
            for some in np.split(shares, range(together, STEPS, together)):
                path = ragged([np.float32(baseline) + share * change for share in some])
                found = traced(len(path.values) <= TRAINING_ROWS)(path, tf.constant(target))
                summed = found.numpy().reshape(-1, *change.shape).sum(axis=0)
                np.add.at(total, order, (summed * change).sum(axis=1))
        return total / (STEPS * settings.orientations)

    return explain
