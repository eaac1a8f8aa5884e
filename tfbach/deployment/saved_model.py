"""Writes a SavedModel, and checks it against the model that it came from."""

import logging
from pathlib import Path
from typing import Any

import imagecodecs
import keras
import numpy as np
import tensorflow as tf

from tfbach.deployment.probe import check_agreement, probe_answers, probe_grids, probe_images
from tfbach.deployment.signatures import Signatures
from tfbach.deployment.source import Source
from tfbach.deployment.warm_up import WARM_UP, write_warm_up
from tfbach.extraction.engines.engine import Engine
from tfbach.extraction.views import View
from tfbach.imaging.grids import tilings_of
from tfbach.inference.classifier import flat_grids
from tfbach.models.encoders.costs import is_large
from tfbach.models.hardware import portable
from tfbach.models.os_errors import as_os_error
from tfbach.models.preprocessing.scan import Scan

TOLERANCE = {"float32": 1e-4, "bfloat16": 0.02}


def write_saved_model(folder: Path, source: Source) -> float:
    """Writes and checks the export. Returns its largest difference from the model's answers.

    A large model is unusable afterwards: its weights make room for those of the loaded export.
    """
    settings = source.settings
    expected = probe_answers(source.predictor())
    with portable():
        signatures = Signatures(source)
        # The archive finds the variables that are used. `track` would save each a second time.
        archive = keras.export.ExportArchive()
        for name, (function, inputs) in signatures.endpoints().items():
            archive.add_endpoint(name, function, inputs)
        if not settings.feature_width:
            pixels = signatures.encode_pixels
            archive.add_endpoint("encode_pixels", pixels, pixels.input_signature)
        write_archive(archive, folder)
    if is_large(source.model):
        _free_weights(source.model)

    loaded = tf.saved_model.load(str(folder))  # Its signatures do not keep its variables alive.
    served = loaded.signatures
    requests = _requests(source, served)
    names = [name for name in requests if name != "encode"]
    answers = np.stack([served[name](**requests[name])["probabilities"] for name in names])
    (folder / WARM_UP).parent.mkdir(exist_ok=True)
    with as_os_error():
        write_warm_up(folder, requests)
    return check_agreement(answers, expected, TOLERANCE[settings.precision])


def _requests(source: Source, served: Any) -> dict[str, dict[str, tf.Tensor]]:
    """Returns the inputs with which each signature is given the probe samples."""
    settings = source.settings
    requests: dict[str, dict[str, tf.Tensor]] = {}

    def encode(patches: np.ndarray) -> np.ndarray:
        given = {"patch_bytes": tf.constant([imagecodecs.png_encode(p) for p in patches])}
        requests.setdefault("encode", given)
        return served["encode"](**given)["features"].numpy()

    engine = Engine(lambda: encode, source.encoded_width)
    grids = probe_grids(settings, [View(engine, tiling) for tiling in tilings_of(settings)])
    features, shapes = flat_grids(grids, Scan.of(settings))
    classify = {"features": tf.constant(features), "grid_shape": tf.constant(shapes)}
    if settings.feature_width:
        return {"serving_default": classify, "classify": classify}
    files = tf.constant([imagecodecs.png_encode(a) for a in probe_images(settings.patch_size)])
    return {
        "serving_default": {"image_bytes": files},
        "scaled": {"image_bytes": files, "mpp": tf.fill([len(files)], settings.scale or 1.0)},
        "classify": classify,
    } | requests


def write_archive(archive: keras.export.ExportArchive, folder: Path) -> None:
    """Writes a SavedModel. In a notebook, TensorFlow would print the folder's temporary name."""

    def is_warning(record: logging.LogRecord) -> bool:
        return record.levelno >= logging.WARNING

    tf.get_logger().addFilter(is_warning)
    try:
        with as_os_error():
            archive.write_out(str(folder), verbose=False)
    finally:
        tf.get_logger().removeFilter(is_warning)


def _free_weights(model: keras.Model) -> None:
    """Empties each variable. Deleting the model frees nothing, as traced functions refer to it."""
    for weight in model.weights:
        tf.raw_ops.AssignVariableOp(resource=weight.value.handle, value=tf.zeros(0, weight.dtype))
