"""Predictors that run an export in this process."""

import os
from pathlib import Path

import numpy as np
import tensorflow as tf

from tfbach.errors import TfbachError, wrong_call
from tfbach.extraction.engines.engine import Engine
from tfbach.inference.predictor import Predictor, served_predictor
from tfbach.models.hardware import grow_gpu_memory
from tfbach.models.time_distributed import LANES
from tfbach.runs.exports import LITERT_ENCODER, LITERT_HEAD, check_files, read_card
from tfbach.runs.record import ModelCard


def export_predictor(version: Path) -> Predictor:
    """Loads one version of an export, of either format."""
    card = read_card(version)
    check_files(version, card)
    grow_gpu_memory()
    try:
        if (version / LITERT_HEAD).exists():
            return litert_predictor(version, card)
        saved = tf.saved_model.load(str(version))
    except (OSError, ValueError, RuntimeError, tf.errors.OpError) as error:
        raise TfbachError(f"{version}: is damaged ({error}). Export the run again.") from error

    def encode(patches: np.ndarray) -> np.ndarray:
        return saved.encode_pixels(patches).numpy()

    def classify(features: np.ndarray, shapes: np.ndarray) -> dict:
        return saved.classify(features, shapes)  # A function alone would let its variables go.

    return served_predictor(card, Engine(lambda: encode, card.width, lanes=LANES), classify)


def litert_predictor(version: Path, card: ModelCard) -> Predictor:
    """Runs the two LiteRT files, a patch and a sample at a time."""
    try:
        from ai_edge_litert.interpreter import Interpreter
    except ImportError as error:
        raise wrong_call("LiteRT is not installed. Install tfbach's litert extra.") from error
    runners = {
        name: Interpreter(str(version / name), num_threads=os.cpu_count()).get_signature_runner()
        for name in (LITERT_ENCODER, LITERT_HEAD)
        if name == LITERT_HEAD or "feature_width" not in card.settings
    }

    def encode(patches: np.ndarray) -> np.ndarray:
        encoder = runners[LITERT_ENCODER]
        return np.concatenate([encoder(patch=patch[None])["features"] for patch in patches])

    def classify(features: np.ndarray, shapes: np.ndarray) -> dict[str, np.ndarray]:
        samples = zip(np.split(features, shapes.prod(axis=1).cumsum()[:-1]), shapes, strict=True)
        each = [runners[LITERT_HEAD](features=own, grid_shape=shape) for own, shape in samples]
        return {name: np.concatenate([answer[name] for answer in each]) for name in each[0]}

    return served_predictor(card, Engine(lambda: encode, card.width), classify)
