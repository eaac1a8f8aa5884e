"""Writes the encoder and the head for LiteRT, with built-in ops alone."""

import contextlib
import io
from collections.abc import Callable
from pathlib import Path

import keras
import tensorflow as tf

from tfbach.deployment.probe import check_agreement, probe_answers
from tfbach.deployment.saved_model import write_archive
from tfbach.deployment.source import Outputs, Source
from tfbach.errors import wrong_call
from tfbach.files import scratch
from tfbach.inference.exported import litert_predictor
from tfbach.models.graph import head_of
from tfbach.models.hardware import portable
from tfbach.models.preprocessing.scan import Scan
from tfbach.runs.exports import LITERT_ENCODER, LITERT_HEAD
from tfbach.runs.record import ModelCard

MOST_BYTES = 2**31
TOLERANCE = 1e-3
QUANTIZED_TOLERANCE = 0.15
_SIGNATURE = "serving_default"


def write_litert(folder: Path, source: Source, card: ModelCard, quantize: bool) -> float:
    """Writes and checks both files. Returns their largest difference from the model's answers."""
    if source.settings.shuffle_patches:
        raise wrong_call("LiteRT has no op for shuffled patches. Export a SavedModel.")
    if 4 * source.model.count_params() > MOST_BYTES:
        raise wrong_call("The model is past the 2 GB that LiteRT can convert. Export a SavedModel.")
    head, scan = head_of(source.model), Scan.of(source.settings)

    def encode(patch: tf.Tensor) -> Outputs:
        return {"features": source.encode(patch)}

    def classify(features: tf.Tensor, grid_shape: tf.Tensor) -> Outputs:
        def in_order(values: tf.Tensor, orientation: int) -> tf.Tensor:
            order = scan(grid_shape, orientation=orientation)
            return head(tf.gather(values, order)[None], training=False)

        return source.answer(features, in_order, lambda x: tf.reduce_mean(x, 0, keepdims=True))

    side = source.settings.patch_size
    patch = tf.TensorSpec([1, side, side, 3], tf.uint8, "patch")
    features = tf.TensorSpec([None, source.joined_width], tf.float32, "features")
    grid = tf.TensorSpec([2], tf.int32, "grid_shape")
    folder.mkdir()
    if not source.settings.feature_width:
        _convert(encode, [patch], quantize, folder / LITERT_ENCODER)
    _convert(classify, [features, grid], quantize, folder / LITERT_HEAD)
    answers, expected = map(probe_answers, (litert_predictor(folder, card), source.predictor()))
    return check_agreement(answers, expected, QUANTIZED_TOLERANCE if quantize else TOLERANCE)


def _convert(
    function: Callable[..., Outputs], inputs: list[tf.TensorSpec], quantize: bool, path: Path
) -> None:
    """Converts through a SavedModel. A frozen graph would hold many copies of the weights."""
    with scratch(path.parent) as saved:
        with portable():
            archive = keras.export.ExportArchive()
            archive.add_endpoint(_SIGNATURE, tf.function(function, inputs, autograph=False))
            write_archive(archive, saved)
        converter = tf.lite.TFLiteConverter.from_saved_model(str(saved), [_SIGNATURE])
        converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS]
        converter.optimizations = [tf.lite.Optimize.DEFAULT] if quantize else []
        with contextlib.redirect_stdout(io.StringIO()):
            path.write_bytes(converter.convert())
