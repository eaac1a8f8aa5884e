"""The parts for a training loop of one's own: a split, and ragged `tf.data` of patches."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import count
from math import ceil
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from tfbach.cohort.cohort import Cohort
from tfbach.cohort.sample import Sample
from tfbach.cohort.splits.folds import Fold
from tfbach.commands.planning import holdout_split
from tfbach.commands.settings import resolve, with_cohort
from tfbach.config import lists_settings, sources_of
from tfbach.errors import refuse
from tfbach.setting_groups import DatasetSettings, SplitSettings
from tfbach.training.provenance import record_dataset

if TYPE_CHECKING:
    import tensorflow as tf


@lists_settings
def split(cohort: Cohort, **settings: Unpack[SplitSettings]) -> Fold:
    """Returns the `train`, `validation`, `calibration` and `test` samples that `train` would use.

    Example:
        >>> fold = tfbach.split(tfbach.inspect("cohort.csv"), seed=1)
        >>> {sample.patient for sample in fold.train} & {sample.patient for sample in fold.test}
        set()
    """
    chosen = resolve("split", settings)
    refuse(cohort.problems, "The cohort cannot be split")
    return holdout_split(cohort.samples, chosen).folds[0]


@lists_settings
def dataset(
    cohort: Cohort,
    samples: Sequence[Sample] | None = None,
    *,
    shuffle: bool = False,
    **settings: Unpack[DatasetSettings],
) -> tf.data.Dataset:
    """Returns batches of ragged uint8 patches in scan order, and their labels, for a whole graph.

    A label is a position in `cohort.classes`, or -1 for a sample that has none. Several
    `downsamples` give a tuple of batches, finest first. With `augment=True`, each epoch gets new
    crops, turns and colours from `tfbach.Augmentation`.

    Args:
        cohort: From `tfbach.inspect`. It gives the classes and the default scale.
        samples: Some of its samples. By default, all.
        shuffle: Take them in a new order in each epoch.

    Example:
        >>> patches, labels = next(iter(tfbach.dataset(tfbach.inspect("cohort.csv"), batch_size=4)))
        >>> patches.shape
        TensorShape([4, None, 256, 256, 3])
    """
    from tfbach.extraction.pipelines import pipeline
    from tfbach.extraction.pixel_batches import PixelReader

    resolved = with_cohort(sources_of("dataset", settings), cohort).settings()
    reader, size, epochs = PixelReader(resolved), resolved.batch_size, count()
    chosen = cohort.samples if samples is None else samples
    labels = {name: number for number, name in enumerate(cohort.classes)}
    record_dataset(chosen, resolved.stated())

    def per_view(make: Callable[[int], Any]) -> Any:
        made = tuple(map(make, range(len(reader.tilings))))
        return made if len(made) > 1 else made[0]

    def batches() -> Iterator[tuple[Any, list[int]]]:
        rng = np.random.default_rng([resolved.seed, next(epochs)])
        order = [chosen[n] for n in rng.permutation(len(chosen))] if shuffle else chosen
        for group in (order[start : start + size] for start in range(0, len(order), size)):
            batch = reader.batch(group, augment=rng if resolved.augment else None)
            yield per_view(batch.of_view), [labels.get(sample.label or "", -1) for sample in group]

    return pipeline(batches, per_view(lambda _: reader.patches_spec), ceil(len(chosen) / size))
