"""tfbach."""

import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import tensorflow as tf

import tfbach
from benchmarks.contestants.stock_keras import fitting
from tfbach.cohort.reading import read_inputs
from tfbach.config import Settings
from tfbach.extraction.engine import keras_engine
from tfbach.extraction.extract import extract
from tfbach.imaging.images import read_image
from tfbach.models.encoders.building import build_encoder
from tfbach.models.graph import build_head
from tfbach.training.fitting import compile_model


def steps(batches: list[list[int]], repeat: int, precision: str) -> Callable[[int], None]:
    """Training steps of the default head under `model.fit`."""
    settings = Settings(precision=precision).for_samples(regions=False)
    head = compile_model(build_head(1024, 4, settings), settings)

    def features(lengths: list[int]) -> tf.RaggedTensor:
        values = np.random.default_rng(0).random((sum(lengths), 1024), np.float32)
        return tf.RaggedTensor.from_row_lengths(values, lengths)

    spec = tf.RaggedTensorSpec([None, None, 1024], tf.float32, ragged_rank=1)
    return fitting(head, features, spec, batches, repeat)


def features(rounds: list[list[str]], precision: str, scale: float) -> Callable[[int], None]:
    """From files to features in an empty cache, with hashing and writing."""
    engine = keras_engine(build_encoder(Settings()), precision)

    def encode(paths: list[str], most: int | None = None) -> None:
        samples = read_inputs(paths, Settings()).samples[:most]
        with tempfile.TemporaryDirectory() as folder:
            if extract(samples, scale, engine, Path(folder))[1]:
                raise RuntimeError("tfbach left patches out.")

    encode(rounds[0][:1], most=1)
    return lambda turn: encode(rounds[turn])


def served(export: str, photo: str) -> Callable[[int], object]:
    """One photo through a loaded SavedModel."""
    signature = tf.saved_model.load(export).signatures["serving_default"]
    files = tf.io.read_file(photo)[None]
    signature(image_bytes=files)
    return lambda turn: signature(image_bytes=files)["probabilities"].numpy()


def loaded(model: str, photo: str) -> Callable[[int], object]:
    """One photo through `tfbach.load`, from its pixels so that no cache can help."""
    predictor = tfbach.load(model)
    predictor.probabilities([read_image(photo)])
    return lambda turn: predictor.probabilities([read_image(photo)])


def search(manifest: str, space: dict, epochs: int) -> Callable[[int], None]:
    """All of `tune` on cached features, with its report and its MLflow runs."""
    tfbach.features(manifest)

    def work(turn: int) -> None:
        with tempfile.TemporaryDirectory() as folder:
            tfbach.tune(manifest, folder, space=space, epochs=epochs, split="random")

    return work
