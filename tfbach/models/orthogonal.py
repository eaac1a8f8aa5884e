"""A quick orthogonal initialiser. Keras's own takes several seconds at the paper's size."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import keras
import tensorflow as tf

_skipped: ContextVar[bool] = ContextVar("skipped", default=False)


@contextmanager
def weights_will_be_loaded() -> Iterator[None]:
    """Layers built in this block start from zeros, which costs nothing."""
    token = _skipped.set(True)
    try:
        yield
    finally:
        _skipped.reset(token)


@keras.saving.register_keras_serializable(package="tfbach")
class OrthogonalRows(keras.initializers.Initializer):
    """Orthonormal rows for a wide matrix, distributed as those of a QR decomposition are.

    It works through the Cholesky factor of the Gram matrix. That is accurate because an LSTM's
    recurrent kernel is four times as wide as it is high, and so is well conditioned.
    """

    def __init__(self, seed: int | None = None) -> None:
        self.seed = seed

    def __call__(self, shape: tuple[int, int], dtype: str | None = None) -> tf.Tensor:
        if _skipped.get():
            return tf.zeros(shape, dtype or "float32")
        noise = keras.random.normal(shape, dtype="float32", seed=self.seed)
        factor = tf.linalg.cholesky(tf.matmul(noise, noise, transpose_b=True))
        inverse = tf.linalg.triangular_solve(factor, tf.eye(shape[0]))
        return tf.cast(tf.matmul(inverse, noise), dtype or "float32")

    def get_config(self) -> dict[str, Any]:
        return {"seed": self.seed}
