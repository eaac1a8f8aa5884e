"""Predictors that run an export in this process."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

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
    encoder, width = _interpreted(version / LITERT_ENCODER)
    head, _ = _interpreted(version / LITERT_HEAD)

    def encode(patches: np.ndarray) -> np.ndarray:
        return np.concatenate([encoder(patch[None]) for patch in patches])

    def classify(grids: Sequence[Grid]) -> np.ndarray:
        return np.concatenate([head(g.read(), np.array(g.shape[:2], np.int32)) for g in grids])

    return Predictor(classes, scale, Engine(encode, width), in_batches(classify, len(classes)))


def _interpreted(path: Path) -> tuple[Callable[..., np.ndarray], int]:
    """Returns a model as a function of its inputs in order, and the width of its output."""
    try:
        from ai_edge_litert.interpreter import Interpreter
    except ImportError as error:
        raise wrong_call("LiteRT is not installed. Install tfbach's litert extra.") from error
    interpreter: Any = Interpreter(str(path), num_threads=os.cpu_count())
    interpreter.allocate_tensors()
    (output,) = interpreter.get_output_details()

    def run(*inputs: np.ndarray) -> np.ndarray:
        for details, value in zip(interpreter.get_input_details(), inputs, strict=True):
            if tuple(details["shape"]) != value.shape:
                interpreter.resize_tensor_input(details["index"], value.shape)
                interpreter.allocate_tensors()
            interpreter.set_tensor(details["index"], value)
        interpreter.invoke()
        return interpreter.get_tensor(output["index"])

    return run, int(output["shape"][-1])
