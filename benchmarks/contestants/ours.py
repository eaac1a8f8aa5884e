"""tfbach."""

import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import tensorflow as tf

from benchmarks.contestants.stock_keras import fitting
from tfbach.cohort.reading import read_inputs
from tfbach.config import Settings
from tfbach.extraction.engine import keras_engine
from tfbach.extraction.extract import extract
from tfbach.models.encoders.catalogue import build_encoder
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
            if not all(grid.is_intact() for grid in extract(samples, scale, engine, Path(folder))):
                raise RuntimeError("tfbach left patches out.")

    encode(rounds[0][:1], most=1)
    return lambda turn: encode(rounds[turn])
