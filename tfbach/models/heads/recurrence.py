"""One direction of an LSTM over packed sequences, and its gradient, written for a CPU.

The input projection is taken out of the loop, and each weight gradient is one matrix product.
A long batch is cut into chunks of steps. Only the state between chunks is kept, and the gradient
runs each earlier chunk again, so memory does not grow with length.

Products are taken in `dtype`. State, gates and gradients are float32.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from tfbach.context_flags import ContextFlag
from tfbach.models.gradients import freed_with_graph
from tfbach.models.heads import lstm_blocks
from tfbach.models.heads.lstm_blocks import STEPS, Block, Record
from tfbach.models.heads.lstm_step import State, activated, forward_step
from tfbach.models.packing import chunk_edges
from tfbach.models.products import large_product, wide_product

PREDICTION_ROWS = 512
TRAINING_ROWS = 2048
_ROW_MULTIPLE = 64

# For batches of at most `TRAINING_ROWS`. Tracing and compiling then take seconds less.
short_batches = ContextFlag("short_batches")

_compiled_product = tf.function(wide_product, jit_compile=True, autograph=False)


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
        return index + 1, cell.predict(*_chunk(inputs, starts, edges, index), state)

    return _loop(tf.size(edges) - 1, chunk, cell.zero_state(starts[1])).hidden


def trainable_final_state(
    inputs: tf.Tensor, starts: tf.Tensor, weights: Weights, dtype: str
) -> tf.Tensor:
    """Returns each sequence's final state, with a gradient that is quick and small in memory."""
    is_one_chunk = short_batches.is_on
    edges = [0, tf.size(starts) - 1] if is_one_chunk else chunk_edges(starts, TRAINING_ROWS)
    last = 0 if is_one_chunk else tf.size(edges) - 2

    def over_earlier_chunks(body: Callable, carried: tuple) -> Any:
        return carried if is_one_chunk else _loop(last, body, carried)

    @tf.custom_gradient
    def run(inputs: tf.Tensor, *tensors: tf.Tensor) -> tuple[tf.Tensor, Callable]:
        # Without stop_gradient, a gradient tape would make the loops keep every intermediate.
        inputs = tf.stop_gradient(inputs)
        cell = _Cell(Weights(*map(tf.stop_gradient, tensors)), dtype)

        def advance(index: tf.Tensor, carried: tuple) -> tuple:
            state, kept = carried
            after, _ = cell.run(*_chunk(inputs, starts, edges, index), state)
            return index + 1, (after, kept.write(index, tf.stack(state)))

        state, kept = over_earlier_chunks(advance, (cell.zero_state(starts[1]), _array(last)))
        tail = _chunk(inputs, starts, edges, last)
        final, record = cell.run(*tail, state)

        def gradient(upstream: tf.Tensor) -> tuple[tf.Tensor, ...]:
            upstream = tf.convert_to_tensor(upstream)  # A gather gives `IndexedSlices`.
            flowing = State(upstream, tf.zeros_like(upstream))
            flowing, totals, by_input = cell.run_back(*tail, record, flowing)

            def retreat(done: tf.Tensor, carried: tuple) -> tuple:
                flowing, totals, pieces = carried
                index = last - 1 - done
                chunk = _chunk(inputs, starts, edges, index)
                before = tf.ensure_shape(kept.read(index), [2, None, cell.units])
                _, record = cell.run(*chunk, State(*tf.unstack(before)))
                flowing, more, by_input = cell.run_back(*chunk, record, flowing)
                totals = tf.nest.map_structure(tf.add, totals, more)
                return done + 1, (flowing, totals, pieces.write(index, by_input))

            pieces = _array(last + 1).write(last, by_input)
            _, totals, pieces = over_earlier_chunks(retreat, (flowing, totals, pieces))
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

    def predict(self, inputs: tf.Tensor, starts: tf.Tensor, state: State) -> State:
        """Returns the state after a chunk, computed with stock ops."""
        projected = large_product(tf.cast(inputs, self.dtype), self.kernel)

        def step(t: tf.Tensor, state: State) -> tuple:
            alive = starts[t + 1] - starts[t]
            incoming = tf.cast(projected[starts[t] : starts[t + 1]], tf.float32) + self.bias
            gates = activated(incoming + self._recurrent_input(state.hidden[:alive]), 1)
            after = zip(forward_step(gates, state.cell[:alive]), state, strict=True)
            # The other sequences have ended, and keep their state.
            return t + 1, State(*(tf.concat([new, old[alive:]], 0) for new, old in after))

        return _loop(tf.size(starts) - 1, step, state)

    def _recurrent_input(self, hidden: tf.Tensor) -> tf.Tensor:
        if self.dtype == "float32":
            return tf.matmul(hidden, self.recurrent)
        # The right operand of every bfloat16 product is repacked, so the weights go on the left.
        product = tf.matmul(self.transposed, tf.cast(hidden, self.dtype), transpose_b=True)
        return tf.transpose(tf.cast(product, tf.float32))

    def run(self, inputs: tf.Tensor, starts: tf.Tensor, state: State) -> tuple[State, tuple]:
        """Returns the state after a chunk, and what `run_back` needs."""
        projected = _training_product(self._padded(inputs), self.kernel)
        count = _blocks(starts)

        def advance(index: tf.Tensor, carried: tuple) -> tuple:
            (state, arrays), block = carried, Block(starts, index)
            given = block.padded(projected), self.transposed, self.bias, block.own(state)
            after, hiddens, record = lstm_blocks.forward(*given, block.live, block.steps)
            values = zip(arrays, (block.packed(hiddens), *record), strict=True)
            arrays = tuple(array.write(index, value) for array, value in values)
            return index + 1, (block.merged(after, state), arrays)

        arrays = _array(count, self.dtype), _array(count), _array(count)
        return _loop(count, advance, (state, arrays))

    def run_back(
        self, inputs: tf.Tensor, starts: tf.Tensor, record: tuple, flowing: State
    ) -> tuple[State, Weights, tf.Tensor]:
        """Returns the gradients by the state before a chunk, by the weights and by the inputs."""
        count = _blocks(starts)

        def retreat(done: tf.Tensor, carried: tuple) -> tuple:
            (flowing, by_gates), index = carried, count - 1 - done
            block, saved = Block(starts, index), Record(*(a.read(index) for a in record[1:]))
            saved.gates.set_shape([STEPS, 4 * self.units, None])
            saved.cells.set_shape([STEPS, self.units, None])
            given = saved, self.recurrent, block.own(flowing), block.live, block.steps
            earlier, gates = lstm_blocks.backward(*given)
            by_gates = by_gates.write(index, block.packed(gates))
            return done + 1, (block.merged(earlier, flowing), by_gates)

        flowing, by_gates = _loop(count, retreat, (flowing, _array(count, self.dtype)))
        gates = tf.reshape(by_gates.concat(), [-1, 4 * self.units])
        hidden = tf.reshape(record[0].concat(), [-1, self.units])
        padded = self._padded(gates)
        by_kernel, by_recurrent, by_bias = (
            _training_product(tf.transpose(self._padded(rows)), padded)
            for rows in (inputs, hidden, tf.ones_like(hidden[:, :2]))
        )
        # TensorFlow prunes this product when nothing upstream is trained.
        by_input = tf.cast(tf.matmul(gates, self.kernel, transpose_b=True), tf.float32)
        return flowing, Weights(by_kernel, by_recurrent, by_bias[0]), by_input

    def _padded(self, rows: tf.Tensor) -> tf.Tensor:
        """Adds rows of zeros, since XLA compiles a product again for each new shape."""
        return tf.pad(tf.cast(rows, self.dtype), [[0, -tf.shape(rows)[0] % _ROW_MULTIPLE], [0, 0]])


def _training_product(left: tf.Tensor, right: tf.Tensor) -> tf.Tensor:
    """Returns `left @ right` in float32. Only XLA gets that from bfloat16 with no further pass."""
    return tf.matmul(left, right) if right.dtype == tf.float32 else _compiled_product(left, right)


def _blocks(starts: tf.Tensor) -> tf.Tensor:
    return (tf.size(starts) + STEPS - 2) // STEPS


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
