"""Classifies 8 or 16-bit RGB TIFFs with an export, using tensorflow-io and no tfbach.

    python tiff_client.py saved_models/tfbach/1 Photos/Benign/*.tif

It needs the packages of requirements-tf216.txt, and images that are at the model's scale.
"""

import csv
import sys

import tensorflow as tf
import tensorflow_io as tfio


def as_png(path: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns a TIFF's path, and its pixels in a form that the export can decode."""
    rgba = tfio.experimental.image.decode_tiff(tf.io.read_file(path))
    return path, tf.io.encode_png(rgba[..., :3], compression=1)


export, *paths = sys.argv[1:]
model = tf.saved_model.load(export)
images = tf.data.Dataset.from_tensor_slices(paths).map(as_png, tf.data.AUTOTUNE)
table = csv.writer(sys.stdout)
for number, (path, png) in enumerate(images.prefetch(2)):
    answer = model.signatures["serving_default"](image_bytes=png[None])
    answer = {name: value.numpy()[0] for name, value in answer.items()}
    if number == 0:
        table.writerow(["id", "prediction", *(f"p_{c.decode()}" for c in answer["classes"])])
    table.writerow([path.numpy().decode(), answer["label"].decode(), *answer["probabilities"]])
