"""An encoder made ready to run on batches of patches."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass

import keras
import numpy as np
import tensorflow as tf

from tfbach.imaging.shapes import PATCH
from tfbach.models.encoders.catalogue import RESIZE
from tfbach.models.graph import set_encoder_precision
from tfbach.models.hardware import resolve_precision


@dataclass(frozen=True)
class Engine:
    """Something that turns uint8 patches into features.

    Attributes:
        encode: Maps `(n, 256, 256, 3)` to `(n, width)`.
        width: Features for each patch.
        key: Equal only for engines that give the same features. None if that cannot be told.
    """

    encode: Callable[[np.ndarray], np.ndarray]
    width: int
    key: str | None = None


def keras_engine(encoder: keras.Model, precision: str) -> Engine:
    """Returns the engine that runs a Keras encoder at this precision."""
    precision = resolve_precision(precision)
    set_encoder_precision(encoder, precision)
    digest = hashlib.sha256()
    for weight in encoder.weights:
        digest.update(weight.numpy().tobytes())

    @tf.function(
        input_signature=[tf.TensorSpec([None, PATCH, PATCH, 3], tf.uint8)], autograph=False
    )
    def encode(patches: tf.Tensor) -> tf.Tensor:
        return encoder(patches, training=False)

    key = f"{encoder.name} {encoder.get_layer(RESIZE).method} {digest.hexdigest()} {precision}"
    return Engine(lambda patches: encode(patches).numpy(), encoder.output.shape[-1], key)
