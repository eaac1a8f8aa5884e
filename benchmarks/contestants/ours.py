"""tfbach."""

import os
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import tensorflow as tf

import tfbach
from benchmarks.contestants.stock_keras import fitting
from tfbach.cohort.reading.reader import read_inputs
from tfbach.cohort.splits.folds import Fold
from tfbach.commands.planning import make_plan
from tfbach.commands.settings import completed, for_this_machine
from tfbach.config import Settings, sources_of
from tfbach.extraction.encoding import Encoding
from tfbach.extraction.extract import extract
from tfbach.extraction.grids import ArrayGrid, JoinedGrid
from tfbach.extraction.views import UPRIGHT
from tfbach.imaging.grids import PatchGrid
from tfbach.imaging.images import read_image
from tfbach.models.graph import build_head
from tfbach.models.products import large_product
from tfbach.training.averaging import WeightAverage
from tfbach.training.batches import Examples, feature_feed
from tfbach.training.epochs import compile_model
from tfbach.training.fine_tuning import new_fine_tuning
from tfbach.training.heads import new_head


def steps(
    batches: list[list[int]], repeat: int, units: int, precision: str
) -> Callable[[int], None]:
    """Training steps of the default head under `model.fit`."""
    settings = Settings(units=units, precision=precision)
    head = compile_model(build_head(1024, 4, settings), settings)

    def features(lengths: list[int]) -> tf.RaggedTensor:
        values = np.random.default_rng(0).random((sum(lengths), 1024), np.float32)
        return tf.RaggedTensor.from_row_lengths(values, lengths)

    spec = tf.RaggedTensorSpec([None, None, 1024], tf.float32, ragged_rank=1)
    return fitting(head, features, spec, batches, repeat)


def head_epochs(photos: int) -> Callable[[int], None]:
    """Training epochs of the default head, on features of 48 patches for each photo."""
    settings, rng = for_this_machine(Settings()), np.random.default_rng(0)
    arrays = (ArrayGrid(rng.random((48, 1024), np.float32), PatchGrid(6, 8)) for _ in range(photos))
    grids = [JoinedGrid(((UPRIGHT, array),)) for array in arrays]
    examples = Examples(grids, [number % 4 for number in range(photos)], 4)
    head, feed = new_head(examples, settings), feature_feed(examples, Examples([], [], 4), settings)
    how = {"callbacks": [WeightAverage()], "verbose": 0}
    feed._replace(steps=2).fit(head, **how)
    return lambda turn: feed.fit(head, turn + 1, epochs=turn + 2, **how)


def features(rounds: list[list[str]], options: dict) -> Callable[[int], None]:
    """From files to features in an empty cache, with hashing and writing."""
    encoding, reading = Encoding(for_this_machine(Settings(**options))), Settings()
    first = read_inputs(rounds[0], reading).samples
    encoding.quantize(first)
    (view,) = encoding.views()
    view.engine.encode(np.zeros((view.engine.batch, *[view.tiling.patch] * 2, 3), np.uint8))

    def encode(turn: int) -> None:
        with tempfile.TemporaryDirectory() as folder:
            os.environ["TFBACH_CACHE"] = folder
            if extract(read_inputs(rounds[turn], reading).samples, [view]).problems:
                raise RuntimeError("tfbach left patches out.")

    return encode


def bare_encoder(count: int, patch_size: int) -> Callable[[int], None]:
    """The default encoder on patches in memory, with as many batches at once as `features` has."""
    (view,) = Encoding(for_this_machine(Settings(patch_size=patch_size))).views()
    engine, shape = view.engine, (view.engine.batch, patch_size, patch_size, 3)
    engine.encode(batch := np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8))

    def work(turn: int) -> None:
        with ThreadPoolExecutor(engine.lanes) as pool:
            list(pool.map(engine.encode, [batch] * (count // engine.batch)))

    return work


def fine_tuning_epochs(manifest: str) -> Callable[[int], None]:
    """Training epochs of the accurate preset, with augmentation and with no validation."""
    sources = sources_of("train", {"preset": "accurate"})
    plan = make_plan("train", cohort := tfbach.inspect(manifest), None, sources)
    tuning = new_fine_tuning(plan, Fold(1, 1, cohort.samples, (), ()))
    tuning.feed.fit(tuning.model, verbose=0)
    return lambda turn: tuning.feed.fit(tuning.model, turn + 1, epochs=turn + 2, verbose=0)


def bag_epochs(table: str) -> Callable[[int], None]:
    """Training epochs of the default head on feature files."""
    cohort = tfbach.inspect(table)
    settings = for_this_machine(completed(sources_of("train", {}), cohort))
    grids = [grid for _, grid in extract(cohort.samples, Encoding(settings).views()).grids]
    examples = Examples(grids, [int(sample.label) for sample in cohort.samples], 2)
    head, feed = new_head(examples, settings), feature_feed(examples, Examples([], [], 2), settings)
    feed._replace(steps=2).fit(head, verbose=0)
    return lambda turn: feed.fit(head, turn, epochs=turn + 1, verbose=0)


def products(gflop: float, precision: str) -> Callable[[int], None]:
    """So many operations in large matrix products, two at a time."""
    left, right = (
        tf.cast(tf.random.normal(shape), precision) for shape in ([4096, 1024], [1024, 1024])
    )
    count = round(gflop * 1e9 / (2 * 4096 * 1024 * 1024))
    product = tf.function(large_product)
    product(left, right)

    def work(turn: int) -> None:
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(lambda _: product(left, right).shape, range(count)))

    return work


def mapped(run: str, slide: str) -> Callable[[int], None]:
    """All of `tfbach.map` from an empty cache, with TensorFlow imported already."""

    def work(turn: int) -> None:
        with tempfile.TemporaryDirectory() as folder:
            os.environ["TFBACH_CACHE"] = f"{folder}/cache"
            patches = tfbach.map(run, slide, f"{folder}/map").areas["patches"].sum()
        print(f"{patches} patches were tissue.")

    return work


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
