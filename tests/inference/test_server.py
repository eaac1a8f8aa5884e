"""Against a stand-in that runs the real export behind TF Serving's documented REST interface."""

import base64
import json
import re
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
import tensorflow as tf
import tifffile

import tfbach
from tests import tiny
from tfbach.commands.predict import card_of
from tfbach.inference import server


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        if re.fullmatch(r"/v1/models/tfbach(/versions/3)?", self.path):
            states = [{"version": "3", "state": "AVAILABLE"}, {"version": "4", "state": "LOADING"}]
            self.answer(200, {"model_version_status": states})
        else:
            self.answer(404, {"error": "Could not find any versions of model"})

    def do_POST(self):
        assert self.path == "/v1/models/tfbach/versions/3:predict"
        body = json.loads(
            self.rfile.read(int(self.headers["Content-Length"])),
            object_hook=lambda each: base64.b64decode(each["b64"]) if "b64" in each else each,
        )
        signature = self.server.signatures[body["signature_name"]]
        specs = signature.structured_input_signature[1]
        inputs = {name: tf.constant(body["inputs"][name], specs[name].dtype) for name in specs}
        self.server.requests.append((body["signature_name"], len(next(iter(inputs.values())))))
        time.sleep(self.server.delay)
        outputs = {name: value.numpy().tolist() for name, value in signature(**inputs).items()}
        self.answer(200, {"outputs": outputs if len(outputs) > 1 else outputs.popitem()[1]})

    def answer(self, status, body):
        self.send_response(status)
        self.end_headers()
        with suppress(BrokenPipeError):  # The client may have timed out.
            self.wfile.write(json.dumps(body, default=bytes.decode).encode())


@pytest.fixture(scope="module")
def stand_in(exported):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as http:
        http.signatures = tf.saved_model.load(str(exported.folder)).signatures
        http.requests, http.delay, http.url = [], 0, f"http://127.0.0.1:{http.server_port}"
        threading.Thread(target=http.serve_forever, daemon=True).start()
        yield http
        http.shutdown()


def test_tiffs_and_regions_go_in_chunks_and_agree(stand_in, run, predictor, slides, tmp_path):
    pixels = np.asarray(tiny.picture("red", 0, (1500, 2000)))
    tifffile.imwrite(tmp_path / "deep.tif", pixels.astype(np.uint16) * 257)
    inputs = [tmp_path / "deep.tif", tfbach.inspect(slides).samples[0].path]
    remote, local = tfbach.predict(run, inputs, server=stand_in.url), predictor.predict(inputs)
    assert len(remote) == len(local) > 1
    np.testing.assert_allclose(
        remote.table.filter(like="p_"), local.table.filter(like="p_"), atol=1e-4
    )
    assert remote.table["review"].tolist() == local.table["review"].tolist()
    assert max(size for name, size in stand_in.requests if name == "encode") == 16


def test_faults_are_explained(stand_in, run, monkeypatch):
    image = np.zeros((9, 9, 3), np.uint8)
    with pytest.raises(tfbach.TfbachError, match=r"HTTP 404.*Could not find"):
        tfbach.load(run, server=f"{stand_in.url}/v1/models/other")
    with pytest.raises(tfbach.TfbachError, match="not a server's address"):
        tfbach.load(run, server="127.0.0.1:8501")
    with pytest.raises(tfbach.TfbachError, match="serves another model"):
        other = card_of(run).model_copy(update={"classes": ["a", "b", "c"]})
        server.server_predictor(stand_in.url, other).predict(image)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as stopped:
        pass
    with pytest.raises(tfbach.TfbachError, match="cannot be reached"):
        tfbach.load(run, server=f"http://127.0.0.1:{stopped.server_port}")
    remote = tfbach.load(run, server=stand_in.url)
    monkeypatch.setattr(server, "ANSWER_SECONDS", 0.01)
    monkeypatch.setattr(stand_in, "delay", 1)
    with pytest.raises(tfbach.TfbachError, match="gave no answer"):
        remote.predict(image)
