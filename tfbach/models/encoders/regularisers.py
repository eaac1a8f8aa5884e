"""What a vision transformer leaves out at random in training: blocks, and tokens."""

from typing import Any

import keras
import tensorflow as tf

from tfbach.models.encoders.transformer import Tokens, TransformerBlock
from tfbach.models.sublayers import all_layers

DROP_PATH = 0.1


class _DropPath(keras.layers.Layer):
    """Stochastic depth: in training, a share of the patches skip a transformer block."""

    def __init__(self, rate: float, seed: int) -> None:
        super().__init__(dtype="float32")
        self.rate, self.seeds = rate, keras.random.SeedGenerator(seed)

    def call(self, before: tf.Tensor, after: tf.Tensor, training: bool = False) -> tf.Tensor:
        if not training:
            return after
        if after.shape[1] == 1:  # The block gives its class token alone.
            before = before[:, :1]
        kept = keras.random.uniform([tf.shape(before)[0], 1, 1], seed=self.seeds) >= self.rate
        return before + tf.cast(kept, tf.float32) / (1 - self.rate) * (after - before)

    def compute_output_shape(self, before_shape: tuple, after_shape: tuple) -> tuple:
        return after_shape


class _DropTokens(keras.layers.Layer):
    """Patch dropout: each image keeps its learnt tokens, and a random share of its cells' tokens.

    A step then costs what a smaller image would, and still shows the detail of the large one.
    """

    def __init__(self, tokens: Tokens, share: float, seed: int) -> None:
        super().__init__(dtype="float32")
        self.extra, self.cells = tokens.extra, tokens.side**2
        self.kept, self.seeds = max(1, round(share * self.cells)), keras.random.SeedGenerator(seed)

    def call(self, tokens: tf.Tensor) -> tf.Tensor:
        draws = keras.random.uniform([tf.shape(tokens)[0], self.cells], seed=self.seeds)
        cells = tf.gather(tokens, self.extra + tf.math.top_k(draws, self.kept)[1], batch_dims=1)
        return tf.concat([tokens[:, : self.extra], cells], axis=1)

    def compute_output_shape(self, shape: tuple) -> tuple:
        return (shape[0], self.extra + self.kept, shape[2])


def regularised(model: keras.Model, seed: int, token_share: float) -> keras.Model:
    """Returns a model for training that has the same layers, and drops blocks and tokens.

    Trained blocks are dropped more with depth. A model with no transformer is returned as it is.
    """
    if not any(isinstance(layer, TransformerBlock) for layer in all_layers(model)):
        return model
    blocks = [layer for layer in model.layers if isinstance(layer, TransformerBlock)]

    def call(layer: keras.Layer, *args: Any, **kwargs: Any) -> Any:
        if isinstance(layer, keras.Model):
            return regularised(layer, seed, token_share)(*args, **kwargs)
        if isinstance(layer, Tokens) and token_share < 1:
            return _DropTokens(layer, token_share, seed)(layer(*args))
        if layer in blocks and layer.trainable:
            depth = blocks.index(layer) + 1
            return _DropPath(DROP_PATH * depth / len(blocks), seed ^ depth)(*args, layer(*args))
        return layer(*args, **kwargs)

    return keras.models.clone_model(model, clone_function=lambda same: same, call_function=call)
