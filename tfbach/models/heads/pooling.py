"""Heads that take no notice of the order of patches."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfbach.models.hardware import resolve_precision
from tfbach.models.initializers import Glorot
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
class GatedAttention(keras.layers.Layer):
    """A weighted mean of each sample's patches, with the gated attention of Ilse and others.

    Patches are first standardised and embedded in `units` values, since encoders' features differ
    widely in size.

    Args:
        by_feature: Standardise each feature by the training data, as `adapt` sets it. Otherwise
            each patch is standardised by itself.
        precision: The type of the products with every patch. The weights stay float32.

    Example:
        >>> GatedAttention(8)(tf.RaggedTensor.from_row_lengths(tf.ones([5, 3]), [2, 3])).shape
        TensorShape([2, 8])
    """

    def __init__(
        self,
        units: int,
        seed: int = 0,
        by_feature: bool = False,
        precision: str = "float32",
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.units, self.by_feature, self.precision = units, by_feature, precision
        self.standardise = keras.layers.LayerNormalization(center=False, scale=False)
        shapes = ((units, "relu"), (units, "tanh"), (units, "sigmoid"), (1, None))
        self.embed, self.content, self.gate, self.score = (
            keras.layers.Dense(*shape, kernel_initializer=Glorot(seed ^ n))
            for n, shape in enumerate(shapes)
        )

    def build(self, input_shape: tuple) -> None:
        for layer in (self.standardise, self.embed):
            layer.build((None, input_shape[-1]))
        for layer in (self.content, self.gate, self.score):
            layer.build((None, self.units))
        if self.by_feature:
            self.centre = self.add_weight(input_shape[-1:], "zeros", trainable=False, name="centre")
            self.spread = self.add_weight(input_shape[-1:], "ones", trainable=False, name="spread")

    def adapt(self, centre: np.ndarray, spread: np.ndarray) -> None:
        """Sets each feature's mean and deviation."""
        self.centre.assign(centre)
        self.spread.assign(spread)

    def scored(self, patches: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns each patch's embedding, and its attention before the softmax."""
        if not self.by_feature:
            embedded = self.embed(self.standardise(patches))
            return embedded, self.score(self.content(embedded) * self.gate(embedded))[:, 0]
        dtype = resolve_precision(self.precision)

        def dense(x: tf.Tensor, layer: keras.Layer, kernel: Any = None) -> tf.Tensor:
            product = x @ tf.cast(layer.kernel if kernel is None else kernel, dtype)
            return layer.activation(tf.nn.bias_add(product, tf.cast(layer.bias, dtype)))

        # The deviations divide the small kernel, and not the thousands of patches.
        kernel = self.embed.kernel / self.spread[:, None]
        embedded = dense(tf.cast(patches, dtype) - tf.cast(self.centre, dtype), self.embed, kernel)
        gated = dense(embedded, self.content) * dense(embedded, self.gate)
        return tf.cast(embedded, tf.float32), self.score(tf.cast(gated, tf.float32))[:, 0]

    def call(self, sequences: tf.Tensor | tf.RaggedTensor) -> tf.Tensor:
        sequences = as_ragged(sequences)
        embedded, scores = self.scored(sequences.values)
        if sequences.shape[0] == 1:  # LiteRT has no op for a ragged softmax.
            return tf.nn.softmax(scores[None]) @ embedded
        rows, count = sequences.value_rowids(), sequences.nrows()
        highest = tf.stop_gradient(tf.math.unsorted_segment_max(scores, rows, count))
        weights = tf.exp(scores - tf.gather(highest, rows))[:, None]
        if self.by_feature:  # A batch has few bags, so one product is the quickest sum.
            total = tf.matmul(weights * tf.one_hot(rows, tf.cast(count, tf.int32)), embedded, True)
        else:
            total = tf.math.unsorted_segment_sum(weights * embedded, rows, count)
        return total / tf.math.unsorted_segment_sum(weights, rows, count)

    def compute_output_shape(self, input_shape: tuple) -> tuple:
        return (input_shape[0], self.units)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {
            "units": self.units,
            "by_feature": self.by_feature,
            "precision": self.precision,
        }


@keras.saving.register_keras_serializable(package="tfbach")
class MajorityVote(keras.layers.Layer):
    """Classifies each patch, and gives each class's share of the votes.

    The patches' mean probability counts as half a vote: it breaks ties and overturns nothing.

    Args:
        temperature: The shares are raised to its inverse, and made to sum to 1 again.
    """

    def __init__(
        self, num_classes: int, seed: int | None = None, temperature: float = 1, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.num_classes = num_classes
        self.temperature = temperature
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
        return tf.nn.softmax(tf.math.log(shares * count + means / 2 + 1e-30) / self.temperature)

    def compute_output_shape(self, input_shape: tuple) -> tuple:
        return (input_shape[0], self.num_classes)

    def get_config(self) -> dict[str, Any]:
        own = {"num_classes": self.num_classes, "temperature": self.temperature}
        return super().get_config() | own
