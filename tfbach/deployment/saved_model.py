"""Writes a SavedModel, and checks it against the model that it came from."""

from pathlib import Path

import imagecodecs
import keras
import numpy as np
import tensorflow as tf

from tfbach.config import Settings
from tfbach.deployment.probe import check_agreement, probe_images
from tfbach.deployment.signatures import Signatures
from tfbach.deployment.warm_up import WARM_UP, write_warm_up
from tfbach.extraction.patches import image_patches
from tfbach.imaging.shapes import PATCH
from tfbach.inference.predictor import model_predictor
from tfbach.models.hardware import portable

TOLERANCE = {"float32": 1e-4, "bfloat16": 0.02}


def write_saved_model(
    folder: Path, model: keras.Model, classes: list[str], settings: Settings
) -> float:
    """Writes and checks the export. Returns its largest difference from the model's answers."""
    images = probe_images()
    expected = model_predictor(model, classes, settings).probabilities(images)
    with portable():
        signatures = Signatures(model, classes, settings)
        # The archive finds the variables that are used. `track` would save each a second time.
        archive = keras.export.ExportArchive()
        for name, (function, inputs) in signatures.endpoints().items():
            archive.add_endpoint(name, function, inputs)
        pixels = signatures.encode_pixels
        archive.add_endpoint("encode_pixels", pixels, pixels.input_signature)
        archive.write_out(str(folder), verbose=False)

    served = tf.saved_model.load(str(folder)).signatures
    files = tf.constant([imagecodecs.png_encode(image) for image in images])
    grids = [image_patches(image, 1, "probe") for image in images]
    patches = [patch for grid in grids for patch in grid.reshape(-1, PATCH, PATCH, 3)]
    encode = {"patch_bytes": tf.constant([imagecodecs.png_encode(patch) for patch in patches])}
    requests = {
        "serving_default": {"image_bytes": files},
        "scaled": {"image_bytes": files, "mpp": tf.fill([len(images)], settings.scale or 1.0)},
        "classify": {
            "features": served["encode"](**encode)["features"],
            "grid_shape": tf.constant([grid.shape[:2] for grid in grids]),
        },
    }
    answers = np.stack([served[name](**requests[name])["probabilities"] for name in requests])
    (folder / WARM_UP).parent.mkdir(exist_ok=True)
    write_warm_up(folder, requests | {"encode": encode})
    return check_agreement(answers, expected, TOLERANCE[settings.precision])
