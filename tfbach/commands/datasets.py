"""The parts for a training loop of one's own: a split, and ragged `tf.data` of patches."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import count, groupby
from math import ceil
from operator import itemgetter
from typing import TYPE_CHECKING, Any

import numpy as np

from tfbach.cohort.cohort import Cohort
from tfbach.cohort.sample import Sample
from tfbach.cohort.splits import Fold, holdout
from tfbach.config import resolve
from tfbach.errors import refuse
from tfbach.imaging.shapes import PATCH

if TYPE_CHECKING:
    import tensorflow as tf


def split(cohort: Cohort, **options: Any) -> Fold:
    """Returns the `train`, `validation` and `test` samples that `tfbach.train` would use."""
    refuse(cohort.problems, "The cohort cannot be split")
    return holdout(cohort.samples, resolve(**options)).folds[0]


def dataset(
    cohort: Cohort,
    samples: Sequence[Sample] | None = None,
    *,
    shuffle: bool = False,
    **options: Any,
) -> tf.data.Dataset:
    """Returns batches of ragged uint8 patches in scan order, and their labels, for a whole graph.

    A label is a position in `cohort.classes`, or -1 for a sample that has none.

    Args:
        cohort: From `tfbach.inspect`. It gives the classes and the default scale.
        samples: Some of its samples. By default, all.
        shuffle: Take them in a new order in each epoch.
        **options: Settings, of which `batch_size`, `scan`, `scale` and `seed` matter here.
    """
    import tensorflow as tf

    from tfbach.extraction.patches import readable_patches
    from tfbach.models.scan import Scan

    settings = resolve(**options)
    scale, scan, epochs = cohort.scale(settings.scale), Scan.of(settings), count()
    chosen = cohort.samples if samples is None else samples
    labels = {name: number for number, name in enumerate(cohort.classes)}

    def sequences() -> Iterator[tuple[np.ndarray, int]]:
        rng = np.random.default_rng([settings.seed, next(epochs)])
        order = [chosen[n] for n in rng.permutation(len(chosen))] if shuffle else chosen
        for position, items in groupby(readable_patches(order, scale), itemgetter(0)):
            sample, patches = order[position], np.stack([patch for _, patch in items])
            yield patches[scan.order(*sample.grid(scale))], labels.get(sample.label or "", -1)

    signature = (tf.TensorSpec([None, PATCH, PATCH, 3], tf.uint8), tf.TensorSpec([], tf.int32))
    batches = tf.data.Dataset.from_generator(sequences, output_signature=signature).ragged_batch(
        settings.batch_size
    )
    length = tf.data.experimental.assert_cardinality(ceil(len(chosen) / settings.batch_size))
    return batches.apply(length).prefetch(1)
