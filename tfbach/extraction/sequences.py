"""From grids of features to the ragged batches that a head takes."""

from collections.abc import Iterator, Sequence

import numpy as np
import tensorflow as tf

from tfbach.extraction.grids import JoinedGrid
from tfbach.models.preprocessing.scan import Scan

SCORING_SAMPLES = 64
LEAST_SCORING_PATCHES = 512  # Tiles go in larger batches, since each batch has a fixed cost.
SCORING_VALUES = 2**25


def ragged_spec(width: int) -> tf.RaggedTensorSpec:
    """Returns the type of a batch of feature sequences."""
    return tf.RaggedTensorSpec([None, None, width], tf.float32, ragged_rank=1)


def ragged_batch(
    grids: Sequence[JoinedGrid], scan: Scan, spans: Sequence[range | np.ndarray] | None = None
) -> tf.RaggedTensor:
    """Returns the grids' features in scan order: all of them, or some steps of each sequence."""
    sequences = []
    for number, grid in enumerate(grids):
        if scan.passes == len(grid) == 1:
            sequences.append(grid.read())
            continue
        passes = scan.sequence(grid.patches, grid.orientation)
        whole = spans is None or len(spans[number]) == len(grid)
        order = (passes if spans is None or whole else passes[:, spans[number]]).ravel()
        as_stored = whole and np.array_equal(order, np.arange(len(grid)))
        sequences.append(grid.read(None if as_stored else order))
    return ragged(sequences)


def ragged(sequences: Sequence[np.ndarray]) -> tf.RaggedTensor:
    """Returns arrays that differ in their first axis as one batch."""
    values = sequences[0] if len(sequences) == 1 else np.concatenate(sequences)
    splits = np.cumsum([0, *map(len, sequences)], dtype=np.int64)
    return tf.RaggedTensor.from_row_splits(values, splits, validate=False)


def scoring_batches(grids: Sequence[JoinedGrid]) -> Iterator[list[int]]:
    """Groups the positions of grids of like length into batches of bounded size."""
    batch: list[int] = []
    lengths, width = list(map(len, grids)), grids[0].width if grids else 0
    for position in sorted(range(len(grids)), key=lengths.__getitem__):
        patches = (len(batch) + 1) * lengths[position]
        is_full = len(batch) >= SCORING_SAMPLES and patches > LEAST_SCORING_PATCHES
        if batch and (is_full or patches * width > SCORING_VALUES):
            yield batch
            batch = []
        batch.append(position)
    if batch:
        yield batch
