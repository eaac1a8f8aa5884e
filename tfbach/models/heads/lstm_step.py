"""The arithmetic of one LSTM step and of its gradient."""

from typing import NamedTuple

import tensorflow as tf


class State(NamedTuple):
    """The hidden and cell state of each sequence, or their gradients."""

    hidden: tf.Tensor
    cell: tf.Tensor


def activated(inputs: tf.Tensor, axis: int) -> list[tf.Tensor]:
    """Returns the four gates, given their inputs side by side."""
    i, f, g, o = tf.split(inputs, 4, axis)
    return [tf.sigmoid(i), tf.sigmoid(f), tf.tanh(g), tf.sigmoid(o)]


def forward_step(gates: list[tf.Tensor], cell: tf.Tensor) -> State:
    """Returns the next state."""
    i, f, g, o = gates
    cell = f * cell + i * g
    return State(o * tf.tanh(cell), cell)


def backward_step(
    flowing: State, gates: list[tf.Tensor], cell: tf.Tensor
) -> tuple[list[tf.Tensor], tf.Tensor]:
    """Returns the gradient of a step by the gates' inputs and by the earlier cell state."""
    i, f, g, o = gates
    squashed = tf.tanh(f * cell + i * g)
    by_cell = flowing.cell + flowing.hidden * o * (1 - squashed * squashed)
    by_gates = [
        by_cell * g * i * (1 - i),
        by_cell * cell * f * (1 - f),
        by_cell * i * (1 - g * g),
        flowing.hidden * squashed * o * (1 - o),
    ]
    return by_gates, by_cell * f
