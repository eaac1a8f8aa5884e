"""Does what TF Serving does with an export, in TensorFlow 2.16 and without tfbach.

It loads the folder with the session loader, replays the warm-up file by signature alone, and
prints the numeric outputs as JSON.
"""

import importlib.util
import json
import sys

import tensorflow as tf
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog

assert tf.__version__.startswith("2.16.")
assert importlib.util.find_spec("tfbach") is None

folder, answers = sys.argv[1], {}
records = tf.data.TFRecordDataset(f"{folder}/assets.extra/tf_serving_warmup_requests")
requests = [PredictionLog.FromString(record.numpy()).predict_log.request for record in records]
with tf.compat.v1.Session(graph=tf.Graph()) as session:
    signatures = tf.compat.v1.saved_model.loader.load(session, ["serve"], folder).signature_def
    for request in requests:
        name = request.model_spec.signature_name
        inputs, outputs = signatures[name].inputs, signatures[name].outputs
        feed = {inputs[key].name: tf.make_ndarray(request.inputs[key]) for key in inputs}
        got = session.run({key: outputs[key].name for key in outputs}, feed)
        answers[name] = {key: got[key].tolist() for key in got if got[key].dtype != object}
print(json.dumps(answers))
