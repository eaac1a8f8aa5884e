"""Runs an encoder in TensorFlow, on the CPU or on every visible GPU."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial

import keras
import numpy as np
import tensorflow as tf

from tfbach.extraction.engines.batch_norm import folded
from tfbach.extraction.engines.engine import Encode, Engine, EngineRequest
from tfbach.models.encoders.costs import is_large
from tfbach.models.encoders.transformer import casting_once
from tfbach.models.graph import set_encoder_precision
from tfbach.models.hardware import encoding_devices, on_gpu
from tfbach.models.initializers import weights_will_be_loaded
from tfbach.models.preprocessing.tiling import patches_spec
from tfbach.models.time_distributed import CHUNK, LANES

GPU_BATCH = 64
# oneDNN packs constant weights once, which saves a tenth. Past this many, tracing takes seconds.
MOST_CONSTANTS = 10_000_000

Run = Callable[[tf.Tensor], tf.Tensor]


def keras_engine(request: EngineRequest) -> Engine:
    """Returns the engine of an encoder, which is built only when a patch has to be encoded."""
    devices = encoding_devices()

    batch = (GPU_BATCH if on_gpu() else CHUNK) * len(devices)

    def start() -> Encode:
        set_encoder_precision(model := request.encoder(), request.precision)
        run = _on_one(folded(model)) if len(devices) == 1 else _on_several(model, devices)
        traced = tf.function(run, autograph=False).get_concrete_function(patches_spec(request.side))
        # A large encoder keeps a CPU as busy with half a batch, and then a single patch waits less.
        halved = is_large(model) and not on_gpu()
        return partial(_in_full_batches, traced, batch // 2 if halved else batch)

    return Engine(start, request.width, request.key, batch, LANES if len(devices) == 1 else 1)


def _in_full_batches(run: Run, batch: int, patches: np.ndarray) -> np.ndarray:
    """Pads the last batch to full size.

    The batch size changes the last digits of the features. With one fixed size, a patch always gets
    the same features, whichever other patches are encoded with it.
    """
    spare = -len(patches) % batch
    padded = np.concatenate([patches, patches[:1].repeat(spare, 0)]) if spare else patches
    pieces = np.split(padded, len(padded) // batch)
    return np.concatenate([run(tf.constant(piece)) for piece in pieces])[: len(patches)]


def _on_one(model: keras.Model) -> Run:
    small = model.count_params() <= MOST_CONSTANTS
    values = list(zip(model.weights, model.get_weights(), strict=True)) if small else []

    def run(patches: tf.Tensor) -> tf.Tensor:
        constants = keras.StatelessScope([(weight, tf.constant(value)) for weight, value in values])
        with constants, nullcontext() if small or is_large(model) else casting_once():
            return model(patches, training=False)

    return run


def _on_several(model: keras.Model, devices: Sequence[str]) -> Run:
    strategy = tf.distribute.MirroredStrategy(devices)
    with strategy.scope(), weights_will_be_loaded():
        mirrored = keras.Model.from_config(model.get_config())
        for copy, weight in zip(mirrored.weights, model.weights, strict=True):
            copy.assign(weight.numpy())  # One at a time, as all of them may be gigabytes.

    def run(patches: tf.Tensor) -> tf.Tensor:
        pieces = tf.split(patches, len(devices))
        shares = strategy.experimental_distribute_values_from_function(
            lambda context: pieces[context.replica_id_in_sync_group]
        )
        features = strategy.run(lambda share: mirrored(share, training=False), (shares,))
        return tf.concat(strategy.experimental_local_results(features), 0)

    return run
