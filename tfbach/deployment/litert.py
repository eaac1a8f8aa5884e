"""Writes the encoder and the head for LiteRT, with built-in ops alone."""

import contextlib
import io
from collections.abc import Callable
from pathlib import Path

import keras
import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

from tfbach.config import Settings
from tfbach.deployment.probe import check_agreement, probe_images
from tfbach.errors import wrong_call
from tfbach.imaging.shapes import PATCH
from tfbach.inference.exported import litert_predictor
from tfbach.inference.predictor import model_predictor
from tfbach.models.graph import encoder_of, head_of
from tfbach.models.hardware import portable
from tfbach.models.scan import Scan
from tfbach.runs.exports import LITERT_ENCODER, LITERT_HEAD

TOLERANCE = 1e-3
QUANTIZED_TOLERANCE = 0.15


def write_litert(
    folder: Path, model: keras.Model, classes: list[str], settings: Settings, quantize: bool
) -> float:
    """Writes and checks both files. Returns their largest difference from the model's answers."""
    if settings.shuffle_patches:
        raise wrong_call("LiteRT has no op for shuffled patches. Export a SavedModel.")
    encoder, head, scan = encoder_of(model), head_of(model), Scan.of(settings)

    def encode(patch: tf.Tensor) -> tf.Tensor:
        return encoder(patch, training=False)

    def classify(features: tf.Tensor, grid_shape: tf.Tensor) -> tf.Tensor:
        return head(tf.gather(features, scan(grid_shape))[None], training=False)

    patch = tf.TensorSpec([1, PATCH, PATCH, 3], tf.uint8, "patch")
    features = tf.TensorSpec([None, encoder.output.shape[-1]], tf.float32, "features")
    grid = tf.TensorSpec([2], tf.int32, "grid_shape")
    folder.mkdir()
    (folder / LITERT_ENCODER).write_bytes(_convert(encode, [patch], "features", quantize))
    (folder / LITERT_HEAD).write_bytes(
        _convert(classify, [features, grid], "probabilities", quantize)
    )
    images = probe_images()
    answers = litert_predictor(folder, classes, settings.scale).probabilities(images)
    expected = model_predictor(model, classes, settings).probabilities(images)
    return check_agreement(answers, expected, QUANTIZED_TOLERANCE if quantize else TOLERANCE)


def _convert(function: Callable, inputs: list[tf.TensorSpec], output: str, quantize: bool) -> bytes:
    with portable():
        traced = tf.function(function, autograph=False).get_concrete_function(*inputs)
    # Frozen first: the converter leaves Keras's variables as variables with no values.
    frozen = convert_variables_to_constants_v2(traced, lower_control_flow=False)
    named = tf.function(lambda *args: {output: tf.nest.flatten(frozen(*args))[0]}, autograph=False)
    signature = named.get_concrete_function(*inputs)
    converter = tf.lite.TFLiteConverter.from_concrete_functions([signature], tf.Module())
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS]
    converter.optimizations = [tf.lite.Optimize.DEFAULT] if quantize else []
    with contextlib.redirect_stdout(io.StringIO()):
        return converter.convert()
