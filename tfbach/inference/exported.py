"""Predictors that run an export in this process."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf

from tfbach.errors import TfbachError, wrong_call
from tfbach.extraction.engine import Engine
from tfbach.extraction.sequences import Grid
from tfbach.inference.classifier import in_batches
from tfbach.inference.predictor import Predictor
from tfbach.runs.exports import LITERT_ENCODER, LITERT_HEAD, read_card


def export_predictor(version: Path) -> Predictor:
    """Loads one version of an export, of either format."""
    card = read_card(version)
    try:
        if (version / LITERT_HEAD).exists():
            return litert_predictor(version, card.classes, card.scale)
        saved = tf.saved_model.load(str(version))
    except (OSError, ValueError, RuntimeError, tf.errors.OpError) as error:
        raise TfbachError(f"{version}: is damaged ({error}). Export the run again.") from error

    def classify(grids: Sequence[Grid]) -> np.ndarray:
        return saved.classify(*flat_grids(grids))["probabilities"].numpy()

    engine = Engine(lambda patches: saved.encode_pixels(patches).numpy(), card.width)
    return Predictor(card.classes, card.scale, engine, in_batches(classify, len(card.classes)))


def flat_grids(grids: Sequence[Grid]) -> tuple[np.ndarray, np.ndarray]:
    """Returns the `features` and `grid_shape` that the `classify` signature takes."""
    shapes = np.array([grid.shape[:2] for grid in grids], np.int32)
    return np.concatenate([grid.read() for grid in grids]), shapes


def litert_predictor(version: Path, classes: list[str], scale: float | None) -> Predictor:
    """Runs the two LiteRT files, a patch and a sample at a time."""
    try:
        from ai_edge_litert.interpreter import Interpreter
    except ImportError as error:
        raise wrong_call("LiteRT is not installed. Install tfbach's litert extra.") from error
    encoder, head = (
        Interpreter(str(version / name), num_threads=os.cpu_count()).get_signature_runner()
        for name in (LITERT_ENCODER, LITERT_HEAD)
    )

    def encode(patches: np.ndarray) -> np.ndarray:
        return np.concatenate([encoder(patch=patch[None])["features"] for patch in patches])

    def classify(grids: Sequence[Grid]) -> np.ndarray:
        answers = [
            head(features=g.read(), grid_shape=np.array(g.shape[:2], "int32")) for g in grids
        ]
        return np.concatenate([answer["probabilities"] for answer in answers])

    width = int(encoder.get_output_details()["features"]["shape"][-1])
    return Predictor(classes, scale, Engine(encode, width), in_batches(classify, len(classes)))
