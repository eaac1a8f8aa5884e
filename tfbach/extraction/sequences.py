"""From grids of features to the ragged batches that a head takes."""

from collections.abc import Iterator, Sequence
from typing import Protocol

import numpy as np
import tensorflow as tf

from tfbach.models.scan import Scan

SCORING_SAMPLES = 64
SCORING_PATCHES = 32768


class Grid(Protocol):
    """A sample's features, on disk or in memory."""

    @property
    def shape(self) -> tuple[int, int, int]:
        """Rows, columns and width."""

    def __len__(self) -> int: ...

    def read(self, indices: np.ndarray | None = None) -> np.ndarray:
        """Returns the features of the patches with these row-by-row indices, or of all."""


def ragged_spec(width: int) -> tf.RaggedTensorSpec:
    """Returns the type of a batch of feature sequences."""
    return tf.RaggedTensorSpec([None, None, width], tf.float32, ragged_rank=1)


def ragged_batch(
    grids: Sequence[Grid], scan: Scan, spans: Sequence[range] | None = None
) -> tf.RaggedTensor:
    """Returns the grids' features in scan order: all of them, or a span of each sequence."""
    spans = spans or [range(len(grid)) for grid in grids]
    sequences = [
        grid.read(scan.order(*grid.shape[:2])[span.start : span.stop])
        for grid, span in zip(grids, spans, strict=True)
    ]
    return ragged(sequences)


def ragged(sequences: Sequence[np.ndarray]) -> tf.RaggedTensor:
    """Returns arrays that differ in their first axis as one batch."""
    values = sequences[0] if len(sequences) == 1 else np.concatenate(sequences)
    splits = np.cumsum([0, *map(len, sequences)], dtype=np.int64)
    return tf.RaggedTensor.from_row_splits(values, splits, validate=False)


def scoring_batches(grids: Sequence[Grid]) -> Iterator[list[int]]:
    """Groups the positions of grids of like length into batches of bounded size."""
    batch: list[int] = []
    for position in sorted(range(len(grids)), key=lambda n: len(grids[n])):
        too_long = (len(batch) + 1) * len(grids[position]) > SCORING_PATCHES
        if batch and (too_long or len(batch) == SCORING_SAMPLES):
            yield batch
            batch = []
        batch.append(position)
    if batch:
        yield batch
