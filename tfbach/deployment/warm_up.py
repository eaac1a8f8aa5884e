"""The requests that TF Serving runs before it takes a version into service."""

from collections.abc import Mapping
from pathlib import Path

import tensorflow as tf

WARM_UP = Path("assets.extra") / "tf_serving_warmup_requests"


def write_warm_up(folder: Path, requests: Mapping[str, Mapping[str, tf.Tensor]]) -> None:
    """Writes a `PredictionLog` record for each signature, with these inputs.

    The few fields are encoded here, as `tensorflow-serving-api` would pin TensorFlow's version.
    """
    with tf.io.TFRecordWriter(str(folder / WARM_UP)) as writer:
        for signature, inputs in requests.items():
            request = _field(1, _field(3, signature.encode()))  # model_spec.signature_name
            for name, value in inputs.items():
                tensor = tf.make_tensor_proto(value.numpy(), value.dtype).SerializeToString()
                request += _field(2, _field(1, name.encode()) + _field(2, tensor))  # inputs[name]
            writer.write(_field(6, _field(1, request)))  # predict_log.request


def _field(number: int, payload: bytes) -> bytes:
    """Returns a length-delimited protocol buffer field."""
    head, length = [number << 3 | 2], len(payload)
    while length > 127:
        head.append(length & 127 | 128)
        length >>= 7
    return bytes([*head, length]) + payload
