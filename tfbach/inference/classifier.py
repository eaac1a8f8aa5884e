"""Running a head on grids of features."""

from collections.abc import Callable, Sequence

import keras
import numpy as np
import tensorflow as tf

from tfbach import progress
from tfbach.extraction.sequences import Grid, ragged_batch, ragged_spec, scoring_batches
from tfbach.models.scan import Scan

Classifier = Callable[[Sequence[Grid]], np.ndarray]


def head_classifier(head: keras.Model, scan: Scan) -> Classifier:
    """Returns the function from grids to the head's probabilities, a row for each grid."""

    @tf.function(input_signature=[ragged_spec(head.input.shape[-1])], autograph=False)
    def run(sequences: tf.RaggedTensor) -> tf.Tensor:
        return head(sequences, training=False)

    return in_batches(lambda grids: run(ragged_batch(grids, scan)).numpy(), head.output.shape[-1])


def in_batches(classify_batch: Classifier, num_classes: int) -> Classifier:
    """Returns a classifier that gives `classify_batch` any number of grids, a few at a time."""

    def classify(grids: Sequence[Grid]) -> np.ndarray:
        probabilities = np.empty((len(grids), num_classes), np.float32)
        with progress.task("Classifying", sum(map(len, grids))) as advance:
            for positions in scoring_batches(grids):
                batch = [grids[position] for position in positions]
                probabilities[positions] = classify_batch(batch)
                advance(sum(map(len, batch)))
        return probabilities

    return classify
