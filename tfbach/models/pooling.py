"""Heads that take no notice of the order of patches."""

from typing import Any

import keras
import tensorflow as tf

from tfbach.models.packing import as_ragged


def _mean_of_each(sequences: tf.RaggedTensor) -> tf.Tensor:
    if sequences.shape[0] == 1:  # LiteRT has no op for a ragged mean.
        return tf.reduce_mean(sequences.values, axis=0, keepdims=True)
    return tf.reduce_mean(sequences, axis=1)


@keras.saving.register_keras_serializable(package="tfbach")
class PatchMean(keras.layers.Layer):
    """The mean of each sample's patch features."""

    def call(self, sequences: tf.Tensor | tf.RaggedTensor) -> tf.Tensor:
        return _mean_of_each(as_ragged(sequences))

    def compute_output_shape(self, input_shape: tuple) -> tuple:
        return (input_shape[0], input_shape[-1])


@keras.saving.register_keras_serializable(package="tfbach")
class MajorityVote(keras.layers.Layer):
    """Classifies each patch, and gives each class's share of the votes.

    The patches' mean probability counts as half a vote: it breaks ties and overturns nothing.
    """

    def __init__(self, num_classes: int, seed: int | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.num_classes = num_classes
        self.patch_classifier = keras.layers.Dense(
            num_classes, "softmax", kernel_initializer=keras.initializers.GlorotUniform(seed)
        )

    def build(self, input_shape: tuple) -> None:
        self.patch_classifier.build((None, input_shape[-1]))

    def call(self, sequences: tf.Tensor | tf.RaggedTensor) -> tf.Tensor:
        sequences = as_ragged(sequences)
        probabilities = self.patch_classifier(sequences.values)
        votes = tf.one_hot(tf.argmax(probabilities, axis=-1), self.num_classes)
        count = tf.cast(sequences.row_lengths(), tf.float32)[:, None]
        shares, means = (_mean_of_each(sequences.with_values(v)) for v in (votes, probabilities))
        return (shares * count + means / 2) / (count + 0.5)

    def compute_output_shape(self, input_shape: tuple) -> tuple:
        return (input_shape[0], self.num_classes)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"num_classes": self.num_classes}
