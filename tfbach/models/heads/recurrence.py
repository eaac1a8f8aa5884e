"""One direction of an LSTM over packed sequences, and its gradient, written for a CPU.

The input projection is taken out of the loop, and each weight gradient is one matrix product.
A long batch is cut into chunks of steps. Only the state between chunks is kept, and the gradient
runs each earlier chunk again, so memory does not grow with length.

Products are taken in `dtype`. State, gates and gradients are float32.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from tfbach.models.gradients import freed_with_graph
from tfbach.models.heads import lstm_step
from tfbach.models.heads.lstm_step import State, as_rows, large_product, step_product
from tfbach.models.packing import chunk_edges

PREDICTION_ROWS = 512
TRAINING_ROWS = 2048


class Weights(NamedTuple):
    """The weights of `keras.layers.LSTM`, or their gradients."""

    kernel: tf.Tensor
    recurrent_kernel: tf.Tensor
    bias: tf.Tensor


def final_state(inputs: tf.Tensor, starts: tf.Tensor, weights: Weights, dtype: str) -> tf.Tensor:
    """Returns the last hidden state of each packed sequence, using only ops that exports have."""
    cell = _Cell(weights, dtype)
    edges = chunk_edges(starts, PREDICTION_ROWS)

    def chunk(index: tf.Tensor, state: State) -> tuple[tf.Tensor, State]:
        return index + 1, cell.run(*_chunk(inputs, starts, edges, index), state)[0]

    return _loop(tf.size(edges) - 1, chunk, cell.zero_state(starts[1])).hidden


def trainable_final_state(
    inputs: tf.Tensor, starts: tf.Tensor, weights: Weights, dtype: str
) -> tf.Tensor:
    """Returns each sequence's final state, with a gradient that is quick and small in memory."""
    edges = chunk_edges(starts, TRAINING_ROWS)
    last = tf.size(edges) - 2

    @tf.custom_gradient
    def run(inputs: tf.Tensor, *tensors: tf.Tensor) -> tuple[tf.Tensor, Callable]:
        # Without stop_gradient, a gradient tape would make the loops keep every intermediate.
        inputs = tf.stop_gradient(inputs)
        cell = _Cell(Weights(*map(tf.stop_gradient, tensors)), dtype)

        def advance(index: tf.Tensor, carried: tuple) -> tuple:
            state, kept = carried
            after, _ = cell.run(*_chunk(inputs, starts, edges, index), state)
            return index + 1, (after, kept.write(index, tf.stack(state)))

        state, kept = _loop(last, advance, (cell.zero_state(starts[1]), _array(last)))
        tail = _chunk(inputs, starts, edges, last)
        final, record = cell.run(*tail, state, record=True)

        def gradient(upstream: tf.Tensor) -> tuple[tf.Tensor, ...]:
            upstream = tf.convert_to_tensor(upstream)  # A gather gives `IndexedSlices`.
            flowing = State(upstream, tf.zeros_like(upstream))
            flowing, totals, by_input = cell.run_back(*tail, record, flowing)

            def retreat(done: tf.Tensor, carried: tuple) -> tuple:
                flowing, totals, pieces = carried
                index = last - 1 - done
                chunk = _chunk(inputs, starts, edges, index)
                _, record = cell.run(*chunk, State(*tf.unstack(kept.read(index), 2)), record=True)
                flowing, more, by_input = cell.run_back(*chunk, record, flowing)
                totals = tf.nest.map_structure(tf.add, totals, more)
                return done + 1, (flowing, totals, pieces.write(index, by_input))

            pieces = _array(last + 1).write(last, by_input)
            _, totals, pieces = _loop(last, retreat, (flowing, totals, pieces))
            return tf.reshape(pieces.concat(), tf.shape(inputs)), *totals

        return final.hidden, freed_with_graph(gradient, final.hidden)

    return run(inputs, *weights)


class _Cell:
    """The weights, cast and laid out once for all the steps that use them."""

    def __init__(self, weights: Weights, dtype: str) -> None:
        self.dtype = dtype
        self.units = weights.recurrent_kernel.shape[0]
        self.kernel = tf.cast(weights.kernel, dtype)
        self.bias = weights.bias
        self.recurrent = tf.cast(weights.recurrent_kernel, dtype)
        self.transposed = tf.transpose(self.recurrent)

    def zero_state(self, batch: tf.Tensor) -> State:
        zeros = tf.zeros([batch, self.units])
        return State(zeros, zeros)

    def run(
        self, inputs: tf.Tensor, starts: tf.Tensor, state: State, record: bool = False
    ) -> tuple[State, tuple[tf.TensorArray, ...]]:
        """Runs a chunk. Returns the state after it and, if asked, what `run_back` needs."""
        projected = large_product(tf.cast(inputs, self.dtype), self.kernel)
        steps = tf.size(starts) - 1
        advance = lstm_step.fused_forward_step if record else lstm_step.forward_step

        def step(t: tf.Tensor, carried: tuple) -> tuple:
            state, arrays = carried
            alive = starts[t + 1] - starts[t]
            hidden = tf.cast(state.hidden[:alive], self.dtype)
            recurrent = step_product(hidden, self.recurrent, self.transposed)
            incoming = projected[starts[t] : starts[t + 1]]
            after, gates = advance(incoming, recurrent, self.bias, state.cell[:alive])
            if record:
                arrays = tuple(a.write(t, v) for a, v in zip(arrays, (hidden, *gates), strict=True))
            return t + 1, (_overlay(after, state, alive), arrays)

        arrays = (_array(steps, self.dtype), *(_array(steps) for _ in range(6))) if record else ()
        return _loop(steps, step, (state, arrays))

    def run_back(
        self, inputs: tf.Tensor, starts: tf.Tensor, record: tuple, flowing: State
    ) -> tuple[State, Weights, tf.Tensor]:
        """Returns the gradients by the state before a chunk, by the weights and by the inputs."""
        steps = tf.size(starts) - 1

        def step(done: tf.Tensor, carried: tuple) -> tuple:
            flowing, by_gates = carried
            t = steps - 1 - done
            alive = starts[t + 1] - starts[t]
            saved = [tf.ensure_shape(array.read(t), [None, self.units]) for array in record[1:]]
            own = State(flowing.hidden[:alive], flowing.cell[:alive])
            gates, by_cell = lstm_step.fused_backward_step(own, saved, self.dtype)
            by_hidden = as_rows(step_product(gates, self.transposed, self.recurrent))
            earlier = _overlay(State(by_hidden, by_cell), flowing, alive)
            return done + 1, (earlier, by_gates.write(t, gates))

        flowing, by_gates = _loop(steps, step, (flowing, _array(steps, self.dtype)))
        gates = tf.reshape(by_gates.concat(), [-1, 4 * self.units])
        hidden = tf.reshape(record[0].concat(), [-1, self.units])
        by_kernel, by_recurrent, by_bias = (
            tf.cast(large_product(tf.transpose(tf.cast(rows, self.dtype)), gates), tf.float32)
            for rows in (inputs, hidden, tf.ones_like(hidden[:, :1]))
        )
        # TensorFlow prunes this product when nothing upstream is trained.
        by_input = tf.cast(tf.matmul(gates, self.kernel, transpose_b=True), tf.float32)
        return flowing, Weights(by_kernel, by_recurrent, by_bias[0]), by_input


def _overlay(new: State, old: State, alive: tf.Tensor) -> State:
    """Updates the state of the first `alive` sequences. The rest have ended, and keep theirs."""
    return State(*(tf.concat([n, o[alive:]], 0) for n, o in zip(new, old, strict=True)))


def _chunk(
    inputs: tf.Tensor, starts: tf.Tensor, edges: tf.Tensor, index: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    own = starts[edges[index] : edges[index + 1] + 1]
    return inputs[own[0] : own[-1]], own - own[0]


def _array(size: tf.Tensor, dtype: str = "float32") -> tf.TensorArray:
    return tf.TensorArray(dtype, size, infer_shape=False, clear_after_read=False)


def _loop(stop: tf.Tensor, body: Callable, carried: tuple) -> Any:
    """Runs `body(index, carried)` while index < stop. Carried tensors keep their first shapes."""

    def keeping_shapes(index: tf.Tensor, before: tuple) -> tuple:
        index, after = body(index, before)
        return index, tf.nest.map_structure(_shaped_like, after, before)

    return tf.while_loop(
        lambda index, _: index < stop, keeping_shapes, (0, carried), parallel_iterations=1
    )[1]


def _shaped_like(value: tf.Tensor | tf.TensorArray, other: tf.Tensor) -> tf.Tensor:
    if isinstance(value, tf.Tensor):
        value.set_shape(other.shape)
    return value
