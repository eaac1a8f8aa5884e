"""Blocks of LSTM training steps, each run as one loop that XLA has compiled.

A loop of TensorFlow's own ops spends longer waking threads than computing. XLA needs fixed shapes,
so a block is padded to `STEPS` steps and to a power of two of sequences, its *lanes*. Lanes are the
last axis, which puts the weights on the left of each product, where they need no repacking.
"""

from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from tfbach.models.heads.lstm_step import State, activated, backward_step, forward_step
from tfbach.models.products import wide_product

STEPS = 16


class Block:
    """Where the packed rows of some steps lie in their padded block.

    Args:
        starts: The first packed row of each step, then the end of the last.
        index: The block's number among those steps.
    """

    def __init__(self, starts: tf.Tensor, index: tf.Tensor) -> None:
        own = starts[index * STEPS : (index + 1) * STEPS + 1]
        self.steps = tf.size(own) - 1
        own = tf.gather(own, tf.minimum(tf.range(STEPS + 1), self.steps))
        alive = own[1:] - own[:-1]
        powers = tf.constant([2**n for n in range(2, 31)])
        self.lanes = powers[tf.searchsorted(powers, alive[:1])[0]]
        self.live = tf.range(self.lanes) < alive[:, None]
        self._rows = tf.where(self.live, own[:-1, None] + tf.range(self.lanes), 0)

    def padded(self, packed: tf.Tensor) -> tf.Tensor:
        """Maps a chunk's `(rows, width)` to this block's `(STEPS, width, lanes)`."""
        return tf.transpose(tf.gather(packed, self._rows), [0, 2, 1])

    def packed(self, padded: tf.Tensor) -> tf.Tensor:
        """Maps `(STEPS, width, lanes)` to this block's packed rows."""
        return tf.gather_nd(tf.transpose(padded, [0, 2, 1]), tf.where(self.live))

    def own(self, state: State) -> State:
        """Maps a batch's `(sequences, units)` to `(units, lanes)`."""
        lanes = tf.minimum(tf.range(self.lanes), tf.shape(state.cell)[0] - 1)
        return State(*(tf.transpose(tf.gather(each, lanes)) for each in state))

    def merged(self, own: State, state: State) -> State:
        """Returns a batch's state with this block's lanes put back."""
        count = tf.shape(state.cell)[0]
        pairs = zip(own, state, strict=True)
        return State(*(tf.concat([tf.transpose(a)[:count], b[self.lanes :]], 0) for a, b in pairs))


class Record(NamedTuple):
    """For each step: its four gates one above another, and the cell state before it."""

    gates: tf.Tensor
    cells: tf.Tensor


@tf.function(jit_compile=True, autograph=False)
def forward(
    projected: tf.Tensor,
    transposed: tf.Tensor,
    bias: tf.Tensor,
    state: State,
    live: tf.Tensor,
    steps: tf.Tensor,
) -> tuple[State, tf.Tensor, Record]:
    """Returns the state after a block, the hidden state before each step, and the record."""

    def step(t: tf.Tensor, state: State, arrays: tuple) -> tuple:
        hidden = tf.cast(state.hidden, transposed.dtype)
        inputs = projected[t] + bias[:, None] + wide_product(transposed, hidden)
        gates = tf.concat(activated(inputs, 0), 0)
        after = forward_step(tf.split(gates, 4), state.cell)
        values = zip(arrays, (hidden, gates, state.cell), strict=True)
        return t + 1, _where(live[t], after, state), tuple(a.write(t, v) for a, v in values)

    arrays = _zeros(state.cell, transposed.dtype), _zeros(projected[0]), _zeros(state.cell)
    _, state, arrays = _loop(steps, step, state, arrays)
    hiddens, *record = (array.stack() for array in arrays)
    return state, hiddens, Record(*record)


@tf.function(jit_compile=True, autograph=False)
def backward(
    record: Record, recurrent: tf.Tensor, flowing: State, live: tf.Tensor, steps: tf.Tensor
) -> tuple[State, tf.Tensor]:
    """Returns the gradients by the state before a block, and by the gates' inputs at each step."""

    def step(done: tf.Tensor, flowing: State, array: tf.TensorArray) -> tuple:
        t = steps - 1 - done
        by_gates, by_cell = backward_step(flowing, tf.split(record.gates[t], 4), record.cells[t])
        joined = tf.concat([tf.cast(each, recurrent.dtype) for each in by_gates], 0)
        earlier = State(wide_product(recurrent, joined), by_cell)
        return done + 1, _where(live[t], earlier, flowing), array.write(t, joined)

    _, flowing, array = _loop(steps, step, flowing, _zeros(record.gates[0], recurrent.dtype))
    return flowing, array.stack()


def _where(live: tf.Tensor, new: State, old: State) -> State:
    """Sequences that have ended keep their state."""
    return State(*(tf.where(live, a, b) for a, b in zip(new, old, strict=True)))


def _zeros(like: tf.Tensor, dtype: str = "float32") -> tf.TensorArray:
    zeros = tf.zeros([STEPS, *tf.unstack(tf.shape(like))], dtype)
    return tf.TensorArray(dtype, STEPS).unstack(zeros)


def _loop(steps: tf.Tensor, body: Callable, *carried: object) -> tuple:
    return tf.while_loop(lambda t, *_: t < steps, body, (0, *carried))
