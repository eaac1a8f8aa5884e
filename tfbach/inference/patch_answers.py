"""What a model of whole slides makes of each patch: its class, and the attention that it gets."""

from collections.abc import Callable
from typing import NamedTuple

import keras
import numpy as np
import tensorflow as tf
from scipy.special import softmax

from tfbach.models.graph import attention_of

PATCHES_AT_ONCE = 2048


class PatchAnswers(NamedTuple):
    """The answers for the patches of one slide.

    Attributes:
        probabilities: For each patch, the answer for a slide that had only this patch.
        attention: Each patch's weight in the slide's answer, or None if the head has no attention.
            The weights add up to 1.
    """

    probabilities: np.ndarray
    attention: np.ndarray | None

    @property
    def salience(self) -> np.ndarray:
        """How much each patch tells: its attention, or else how far its answer is from the mean."""
        if self.attention is not None:
            return self.attention
        return np.abs(self.probabilities - self.probabilities.mean(axis=0)).sum(axis=1)


def patch_scorer(head: keras.Model) -> Callable[[np.ndarray], PatchAnswers]:
    """Returns the function from the features of a slide's patches to their answers."""
    layers = attention_of(head)

    @tf.function(input_signature=[tf.TensorSpec(head.input.shape[1:])], autograph=False)
    def run(patches: tf.Tensor) -> list[tf.Tensor]:
        alone = tf.RaggedTensor.from_row_splits(
            patches, tf.range(tf.shape(patches, tf.int64)[0] + 1)
        )
        return [head(alone, training=False), *(layer.scored(patches)[1] for layer in layers)]

    def answer(features: np.ndarray) -> PatchAnswers:
        pieces = np.split(features, range(PATCHES_AT_ONCE, len(features), PATCHES_AT_ONCE))
        probabilities, *scores = map(np.concatenate, zip(*map(run, pieces), strict=True))
        return PatchAnswers(probabilities, softmax(scores, 1).mean(axis=0) if scores else None)

    return answer
