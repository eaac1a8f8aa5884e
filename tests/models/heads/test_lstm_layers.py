import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import example, given
from hypothesis import strategies as st

from tfbach.models.heads import lstm_layers, recurrence
from tfbach.models.heads.lstm_layers import PackedBidirectional, PackedLSTM

WIDTH, UNITS = 5, 7
SPEC = tf.RaggedTensorSpec([None, None, WIDTH], tf.float32, ragged_rank=1)


def ragged(lengths, seed=0):
    values = np.random.default_rng(seed).normal(size=(sum(lengths), WIDTH)).astype("float32")
    return tf.RaggedTensor.from_row_lengths(values, np.array(lengths, "int64"))


def twins(merge_mode="concat", **options):
    """The tuned layer and the stock one, with the same weights."""
    ours = PackedBidirectional(keras.layers.LSTM(UNITS), merge_mode=merge_mode, **options)
    stock = keras.layers.Bidirectional(keras.layers.LSTM(UNITS), merge_mode=merge_mode)
    for layer in (ours, stock):
        layer.build((None, None, WIDTH))
    rng = np.random.default_rng(1)
    ours.set_weights([rng.normal(0, 0.4, weight.shape) for weight in ours.weights])
    stock.set_weights(ours.get_weights())
    return ours, stock


def padded(layer, batch):
    return layer(batch.to_tensor(), mask=tf.sequence_mask(batch.row_lengths()))


def with_gradients(layer, call):
    @tf.function(input_signature=[SPEC])
    def run(batch):
        with tf.GradientTape() as tape:
            tape.watch(batch.values)
            output = call(batch)
            loss = tf.reduce_sum(tf.sin(output + tf.range(output.shape[-1], dtype=tf.float32)))
        gradients = tape.gradient(loss, [batch.values, *layer.trainable_weights])
        return [output, *map(tf.convert_to_tensor, gradients)]

    return run


@pytest.fixture(scope="module", params=[("float32", 8, 2e-5), ("bfloat16", 2048, 0.04)])
def traced(request):
    precision, rows, tolerance = request.param
    ours, stock = twins(precision=precision)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(recurrence, "TRAINING_ROWS", rows)
        tuned = with_gradients(ours, lambda batch: ours(batch, training=True))
        tuned.get_concrete_function()
    return tuned, with_gradients(stock, lambda batch: padded(stock, batch)), tolerance


@given(lengths=st.lists(st.integers(1, 14), min_size=1, max_size=4))
@example(lengths=[1])
@example(lengths=[3] * 10)
@example(lengths=[35, 16, 17, 2, 1])
def test_outputs_and_gradients_equal_the_stock_layers(traced, lengths):
    ours, stock, tolerance = traced
    batch = ragged(lengths)
    for got, expected in zip(ours(batch), stock(batch), strict=True):
        np.testing.assert_allclose(got, expected, atol=tolerance * max(1, np.abs(expected).max()))


@pytest.mark.parametrize("merge_mode", ["concat", "sum", "ave", "mul"])
def test_prediction_in_chunks_equals_the_stock_layer(merge_mode, monkeypatch):
    monkeypatch.setattr(recurrence, "PREDICTION_ROWS", 5)
    ours, stock = twins(merge_mode, precision="float32")
    batch = ragged([2, 11, 1, 6])
    np.testing.assert_allclose(ours(batch), padded(stock, batch), atol=1e-5)


def test_dense_and_masked_input_equal_ragged():
    ours, _ = twins(precision="float32")
    even, uneven = ragged([4, 4]), ragged([2, 5, 3])
    np.testing.assert_allclose(ours(even.to_tensor()), ours(even), atol=1e-6)
    np.testing.assert_allclose(padded(ours, uneven), ours(uneven), atol=1e-6)
    np.testing.assert_allclose(ours(uneven[1][None]), ours(uneven)[1:2], atol=1e-6)


def test_the_literal_equation_reads_the_last_patch_alone_backwards():
    ours, stock = twins(precision="float32", backward="last")
    batch = ragged([3, 6])
    last = np.stack([sequence[-1:] for sequence in batch])
    expected = np.hstack([padded(stock.forward_layer, batch), stock.backward_layer(last)])
    np.testing.assert_allclose(ours(batch), expected, atol=1e-5)


def test_one_way_layer_equals_the_stock_lstm():
    ours, stock = PackedLSTM(UNITS, precision="float32"), keras.layers.LSTM(UNITS)
    batch = ragged([3, 1, 6])
    expected = padded(stock, batch)
    ours.build((None, None, WIDTH))
    ours.set_weights(stock.get_weights())
    np.testing.assert_allclose(ours(batch), expected, atol=1e-5)


def test_a_gpu_takes_the_stock_layer_up_to_the_steps_that_cudnn_allows(monkeypatch):
    ours, stock = twins(precision="float32")
    stock_call = keras.layers.LSTM.call

    def like_cudnn(lstm, padded, **options):
        with tf.control_dependencies([tf.debugging.assert_less_equal(tf.shape(padded)[1], 6)]):
            return stock_call(lstm, tf.identity(padded), **options)

    batches = [ragged([3, 1, 6]), ragged([3, 1, 7])]
    expected = list(map(with_gradients(stock, lambda batch: padded(stock, batch)), batches))
    monkeypatch.setattr(keras.layers.LSTM, "call", like_cudnn)
    monkeypatch.setattr(lstm_layers, "on_gpu", lambda: True)
    monkeypatch.setattr(lstm_layers, "CUDNN_MOST_STEPS", 6)
    found = list(map(with_gradients(ours, lambda batch: ours(batch, training=True)), batches))
    for got, wanted in zip(tf.nest.flatten(found), tf.nest.flatten(expected), strict=True):
        np.testing.assert_allclose(got, wanted, atol=1e-4)
    monkeypatch.setattr(lstm_layers, "CUDNN_MOST_STEPS", 7)
    with pytest.raises(tf.errors.InvalidArgumentError):
        ours(batches[1])


def test_an_empty_sequence_is_refused():
    with pytest.raises(tf.errors.InvalidArgumentError, match="at least one patch"):
        twins()[0](ragged([2, 0]))


def test_options_that_the_tuned_loop_would_ignore_are_refused():
    with pytest.raises(ValueError, match="return_sequences=False"):
        PackedBidirectional(keras.layers.LSTM(3, return_sequences=True))
    with pytest.raises(ValueError, match="initial_state"):
        twins()[0](ragged([2]), initial_state=[tf.zeros([1, UNITS])] * 4)
