"""Table 1 as stock Keras layers have it."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf


def head_layers(dropout: float = 0.6) -> list[keras.Layer]:
    """Returns the layers that follow the encoder."""
    return [
        keras.layers.Bidirectional(keras.layers.LSTM(2000)),
        keras.layers.Dropout(dropout),
        keras.layers.Dense(4, dtype="float32"),
        keras.layers.Softmax(dtype="float32"),
    ]


def steps(batches: list[list[int]], repeat: int, precision: str) -> Callable[[int], None]:
    """Training steps under `model.fit`; padded and masked where the lengths differ."""
    keras.config.set_dtype_policy("float32" if precision == "float32" else "mixed_bfloat16")
    even = len({length for lengths in batches for length in lengths}) == 1
    masking = [] if even else [keras.layers.Masking()]
    head = keras.Sequential([keras.Input((None, 1024)), *masking, *head_layers()])
    head.compile(keras.optimizers.Adam(1e-4, 0.9, 0.99, 1e-8), "sparse_categorical_crossentropy")

    def features(lengths: list[int]) -> np.ndarray:
        values = np.random.default_rng(0).random((len(lengths), max(lengths), 1024), np.float32)
        return values * (np.arange(max(lengths)) < np.c_[lengths])[..., None]

    return fitting(head, features, tf.TensorSpec([None, None, 1024]), batches, repeat)


def fitting(
    model: keras.Model, features: Callable, spec: Any, batches: list[list[int]], repeat: int
) -> Callable[[int], None]:
    """Returns the call that fits a model to a round's batch, `repeat` times."""

    def dataset(lengths: list[int]) -> tf.data.Dataset:
        batch = (features(lengths), np.arange(len(lengths), dtype=np.int32) % 4)
        signature = (spec, tf.TensorSpec([None], tf.int32))
        return tf.data.Dataset.from_generator(lambda: [batch], output_signature=signature).repeat()

    def fit(data: tf.data.Dataset, count: int) -> None:
        model.fit(data, steps_per_epoch=count, shuffle=False, verbose=0)

    data = [dataset(lengths) for lengths in batches]
    fit(dataset([min(48, length) for length in batches[0]]), 3)
    return lambda turn: fit(data[turn % len(data)], repeat)
