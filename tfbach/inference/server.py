"""A predictor that reads files here and computes on TF Serving, through its REST interface."""

import base64
import json
import re
from typing import Any
from urllib.parse import urlsplit

import imagecodecs
import numpy as np
import requests

from tfbach.errors import TfbachError, wrong_call
from tfbach.extraction.engines.engine import Engine
from tfbach.inference.predictor import Predictor, served_predictor
from tfbach.models.hardware import grow_gpu_memory
from tfbach.runs.record import ModelCard

DEFAULT_MODEL = "tfbach"
PATCHES_A_CALL = 16
CONNECT_SECONDS = 10
ANSWER_SECONDS = 60
SECONDS_A_PATCH = 0.05


def server_predictor(url: str, card: ModelCard) -> Predictor:
    """Returns a predictor for the served export of the model with this card.

    Args:
        url: `http://host:8501`, optionally followed by `/v1/models/NAME` and `/versions/N`.
    """
    grow_gpu_memory()  # Images are still cut into patches here.
    server = _Server(url)

    def encode(patches: np.ndarray) -> np.ndarray:
        files = [base64.b64encode(imagecodecs.png_encode(p, level=1)).decode() for p in patches]
        answer = server.predict("encode", {"patch_bytes": [{"b64": f} for f in files]}, len(files))
        features = np.array(answer, np.float32)  # TF Serving does not name a single output.
        if features.shape != (len(patches), card.width):
            raise server.other_model(f"features of shape {features.shape}")
        return features

    def classify(features: np.ndarray, shapes: np.ndarray) -> dict[str, Any]:
        # Seven decimals lose nothing that matters, and halve the size of the request.
        inputs = {
            "features": features.astype(float).round(7).tolist(),
            "grid_shape": shapes.tolist(),
        }
        answer = server.predict("classify", inputs, len(features))
        if answer["classes"][0] != card.classes:
            raise server.other_model(f"the classes {answer['classes'][0]}")
        return answer

    return served_predictor(
        card, Engine(lambda: encode, card.width, batch=PATCHES_A_CALL), classify
    )


class _Server:
    """One version of one served model, so that a new version cannot come between two requests."""

    def __init__(self, url: str) -> None:
        if urlsplit(url).scheme not in ("http", "https"):
            raise wrong_call(f"{url}: is not a server's address. Write it as http://host:8501.")
        self.session = requests.Session()
        self.url = url.rstrip("/").removesuffix(":predict")
        if "/v1/models/" not in self.url:
            self.url += f"/v1/models/{DEFAULT_MODEL}"
        self._pin_version()

    def _pin_version(self) -> None:
        statuses = self._call("GET", self.url, "model_version_status", ANSWER_SECONDS)
        ready = [int(each["version"]) for each in statuses if each["state"] == "AVAILABLE"]
        if not ready:
            raise TfbachError(f"{self.url}: has no version ready. Wait, or see the server's log.")
        model = re.sub(r"/(versions|labels)/[^/]+$", "", self.url)
        self.url = f"{model}/versions/{max(ready)}"

    def predict(self, signature: str, inputs: dict[str, Any], patches: int) -> Any:
        body = json.dumps({"signature_name": signature, "inputs": inputs}, separators=(",", ":"))
        seconds = ANSWER_SECONDS + SECONDS_A_PATCH * patches
        return self._call("POST", f"{self.url}:predict", "outputs", seconds, body)

    def other_model(self, found: str) -> TfbachError:
        return TfbachError(
            f"{self.url}: gave {found}, so it serves another model. Give the run or the export "
            "that it serves."
        )

    def _call(
        self, method: str, url: str, key: str, seconds: float, body: str | None = None
    ) -> Any:
        try:
            response = self.session.request(
                method, url, data=body, timeout=(CONNECT_SECONDS, seconds)
            )
        except requests.ReadTimeout as error:
            raise TfbachError(
                f"{url}: gave no answer in {seconds:.0f} s. Try again when the server is less busy."
            ) from error
        except requests.RequestException as error:
            raise TfbachError(
                f"{url}: cannot be reached ({type(error).__name__}). Check that TF Serving is "
                "running, and that this is its REST port (usually 8501)."
            ) from error
        try:
            return response.json()[key]
        except (ValueError, KeyError, TypeError):
            raise TfbachError(
                f"{url}: answered HTTP {response.status_code}: {response.text.strip()[:400]} "
                "Check that the address is TF Serving's, and names a model made by `tfbach "
                "export`. MLflow's server takes other requests."
            ) from None
