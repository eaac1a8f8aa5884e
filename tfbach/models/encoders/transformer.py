"""The layers of a vision transformer, general enough for ViT and DINOv2 from any library."""

from contextlib import nullcontext
from typing import Any

import keras
import tensorflow as tf

from tfbach.context_flags import ContextFlag
from tfbach.models.gradients import differentiating, fused, with_gradient
from tfbach.models.hardware import converting
from tfbach.models.initializers import Glorot

ACTIVATIONS = ("gelu", "gelu_tanh", "swiglu")

# Blocks traced inside `with casting_once():` keep a copy of their weights in their precision.
casting_once = ContextFlag("casting_once")


class _Configured(keras.layers.Layer):
    """A layer whose settings are plain values."""

    def __init__(self, settings: dict[str, Any], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.settings = settings

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | dict(self.settings)

    def _linear(self, name: str, inputs: int, outputs: int) -> list[keras.Variable]:
        kernel = self.add_weight((inputs, outputs), Glorot(), name=f"{name}_kernel")
        return [kernel, self.add_weight((outputs,), "zeros", name=f"{name}_bias")]

    def _norm(self, name: str, width: int) -> list[keras.Variable]:
        starts = {"scale": "ones", "shift": "zeros"}
        return [
            self.add_weight((width,), start, name=f"{name}_{part}", autocast=False)
            for part, start in starts.items()
        ]


@keras.saving.register_keras_serializable(package="tfbach")
class Tokens(_Configured):
    """Turns an image into tokens: `extra` learnt ones, then one for each cell, with its position.

    Args:
        width: Values in a token.
        cell: The side of a cell in pixels.
        extra: The class token and the registers.
    """

    def __init__(self, width: int, cell: int, extra: int, **kwargs: Any) -> None:
        super().__init__({"width": width, "cell": cell, "extra": extra}, **kwargs)
        self.width, self.cell, self.extra = width, cell, extra

    def build(self, shape: tuple) -> None:
        self.side = shape[1] // self.cell
        self.embedding = self._linear("embedding", self.cell * self.cell * 3, self.width)
        tokens = (self.extra + self.side**2, self.width)
        self.offsets = self.add_weight(tokens, Glorot(), name="offsets", autocast=False)

    def call(self, images: tf.Tensor) -> tf.Tensor:
        side, cell = self.side, self.cell
        lines = tf.reshape(images[:, : side * cell, : side * cell], [-1, cell, side, cell * 3])
        cells = tf.reshape(tf.transpose(lines, [0, 2, 1, 3]), [-1, side * side, cell * cell * 3])
        tokens = tf.cast(_project(cells, *self.embedding), tf.float32)
        return tf.pad(tokens, [[0, 0], [self.extra, 0], [0, 0]]) + self.offsets

    def compute_output_shape(self, shape: tuple) -> tuple:
        return (shape[0], self.extra + (shape[1] // self.cell) ** 2, self.width)


@keras.saving.register_keras_serializable(package="tfbach")
class TransformerBlock(_Configured):
    """Attention and then a perceptron, each after a layer norm, and each added to the tokens.

    The tokens stay in float32, and only the matrix products take the layer's precision.

    Args:
        heads: Attention heads.
        hidden: Units of the perceptron, after any gate.
        activation: One of `ACTIVATIONS`.
        epsilon: Of the layer norms.
        class_only: Give the class token alone. That spares most of the last block's work.
    """

    def __init__(
        self,
        heads: int,
        hidden: int,
        activation: str,
        epsilon: float,
        class_only: bool = False,
        **kwargs: Any,
    ) -> None:
        own: dict[str, Any] = {
            "heads": heads,
            "hidden": hidden,
            "activation": activation,
            "epsilon": epsilon,
            "class_only": class_only,
        }
        super().__init__(own, **kwargs | {"autocast": False})
        self.heads, self.hidden, self.activation, self.epsilon, self.class_only = own.values()

    def build(self, shape: tuple) -> None:
        width, gates = shape[-1], 2 if self.activation == "swiglu" else 1
        self.first_norm = self._norm("first_norm", width)
        self.qkv = self._linear("qkv", width, 3 * width)
        self.merge = self._linear("merge", width, width)
        self.second_norm = self._norm("second_norm", width)
        self.widen = self._linear("widen", width, gates * self.hidden)
        self.narrow = self._linear("narrow", self.hidden, width)

    def call(self, tokens: tf.Tensor) -> tf.Tensor:
        _, length, width = tokens.shape
        qkv = _project(self._normed(tokens, self.first_norm), *self.qkv)
        qkv = tf.reshape(qkv, [-1, length, 3, self.heads, width // self.heads])
        query, key, value = tf.unstack(tf.transpose(qkv, [2, 0, 3, 1, 4]))
        if self.class_only:
            query, tokens, length = query[:, :, :1], tokens[:, :1], 1
        scores = tf.matmul(query, key, transpose_b=True)
        mixed = _softmax(scores, (width // self.heads) ** -0.5) @ value
        mixed = tf.reshape(tf.transpose(mixed, [0, 2, 1, 3]), [-1, length, width])
        tokens = _add(tokens, _project(mixed, *self.merge))
        hidden = _project(self._normed(tokens, self.second_norm), *self.widen)
        return _add(tokens, _project(_activate(hidden, self.activation), *self.narrow))

    def _normed(self, tokens: tf.Tensor, norm: list[keras.Variable]) -> tf.Tensor:
        return _layer_norm(tokens, *map(_tensor, norm), self.epsilon, self.compute_dtype)

    def compute_output_shape(self, shape: tuple) -> tuple:
        return (shape[0], 1, shape[2]) if self.class_only else shape


@keras.saving.register_keras_serializable(package="tfbach")
class TokenPooling(_Configured):
    """Takes the last layer norm, and pools the tokens.

    Args:
        tokens: "class", "mean" (of the cells' tokens) or "both".
        extra: Tokens that stand before those of the cells.
        epsilon: Of the layer norm.
        norm_last: Pool first, as timm does for some checkpoints.
    """

    def __init__(
        self, tokens: str, extra: int, epsilon: float, norm_last: bool, **kwargs: Any
    ) -> None:
        own: dict[str, Any] = {
            "tokens": tokens,
            "extra": extra,
            "epsilon": epsilon,
            "norm_last": norm_last,
        }
        super().__init__(own, **kwargs)
        self.tokens, self.extra, self.epsilon, self.norm_last = own.values()

    def build(self, shape: tuple) -> None:
        self.norm = self._norm("norm", shape[-1])

    def call(self, tokens: tf.Tensor) -> tf.Tensor:
        def normed(x: tf.Tensor, now: bool) -> tf.Tensor:
            return _layer_norm(x, *map(_tensor, self.norm), self.epsilon, "float32") if now else x

        tokens = normed(tokens, not self.norm_last)
        wanted = [] if self.tokens == "mean" else [tokens[:, 0]]
        if self.tokens != "class":
            wanted.append(tf.reduce_mean(tokens[:, self.extra :], axis=1))
        return tf.concat([normed(each, self.norm_last) for each in wanted], axis=-1)

    def compute_output_shape(self, shape: tuple) -> tuple:
        return (shape[0], shape[-1] * (2 if self.tokens == "both" else 1))


def _tensor(variable: keras.Variable) -> tf.Tensor:
    return tf.convert_to_tensor(variable.value)


def _project(tokens: tf.Tensor, kernel: keras.Variable, bias: keras.Variable) -> tf.Tensor:
    if converting.is_on:
        return tokens @ _tensor(kernel) + _tensor(bias)
    if differentiating.is_on:
        return with_gradient(_affine, _affine_gradients, tokens, _tensor(kernel), _tensor(bias))
    # Left to itself, TensorFlow casts every block's weights at the start, and holds them all.
    late = nullcontext() if tokens.dtype == tf.float32 else tf.control_dependencies([tokens])
    with tf.init_scope() if casting_once.is_on else late:
        weights = _tensor(kernel)
    return _affine(tokens, weights, _tensor(bias))


def _affine(tokens: tf.Tensor, weights: tf.Tensor, bias: tf.Tensor | None = None) -> tf.Tensor:
    """Multiplies as a 1 × 1 convolution, which oneDNN runs quickest, with the bias in one pass."""
    product = tf.nn.conv2d(
        tf.expand_dims(tokens, 1), tf.reshape(weights, [1, 1, *weights.shape]), 1, "VALID"
    )
    return tf.squeeze(product if bias is None else tf.nn.bias_add(product, bias), 1)


def _affine_gradients(
    upstream: tf.Tensor, tokens: tf.Tensor, weights: tf.Tensor, bias: tf.Tensor
) -> tuple[tf.Tensor, ...]:
    """Takes matrix products, which are quicker than a convolution's own gradients."""
    rows = tf.reshape(upstream, [-1, weights.shape[1]])
    by_weights = tf.matmul(tf.reshape(tokens, [-1, weights.shape[0]]), rows, transpose_a=True)
    by_bias = tf.matmul(tf.ones_like(rows[:, :1]), rows, transpose_a=True)[0]
    return _affine(upstream, tf.transpose(weights)), by_weights, by_bias


@fused
def _layer_norm(
    x: tf.Tensor, scale: tf.Tensor, shift: tf.Tensor, epsilon: float, dtype: str
) -> tf.Tensor:
    x -= tf.reduce_mean(x, axis=-1, keepdims=True)
    x *= tf.math.rsqrt(tf.reduce_mean(x * x, axis=-1, keepdims=True) + epsilon)
    return tf.cast(x * scale + shift, dtype)


@fused
def _softmax(scores: tf.Tensor, factor: float) -> tf.Tensor:
    return tf.cast(tf.nn.softmax(tf.cast(scores, tf.float32) * factor), scores.dtype)


@fused
def _add(tokens: tf.Tensor, change: tf.Tensor) -> tf.Tensor:
    return tokens + tf.cast(change, tf.float32)


@fused
def _activate(hidden: tf.Tensor, activation: str) -> tf.Tensor:
    exact = tf.cast(hidden, tf.float32)
    if activation == "swiglu":
        gate, value = tf.split(exact, 2, axis=-1)
        return tf.cast(gate * tf.sigmoid(gate) * value, hidden.dtype)
    if activation == "gelu_tanh":
        return tf.cast(tf.nn.gelu(exact, approximate=True), hidden.dtype)
    # Through erf: `tf.nn.gelu` takes erfc, which the converters do not know as a GELU.
    return tf.cast(0.5 * exact * (1 + tf.math.erf(exact * 0.5**0.5)), hidden.dtype)
