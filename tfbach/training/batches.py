"""Ragged `tf.data` batches of cached features."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from itertools import count
from math import ceil, inf
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from tfbach.config import Settings
from tfbach.extraction.grids import JoinedGrid
from tfbach.extraction.pipelines import generator_errors, pipeline
from tfbach.extraction.sequences import ragged_batch, ragged_spec, scoring_batches
from tfbach.models.heads.recurrence import TRAINING_ROWS, short_batches
from tfbach.models.preprocessing.scan import Scan


class Examples(NamedTuple):
    """Grids of features, and the position of each one's class among `classes` of them."""

    grids: Sequence[JoinedGrid]
    labels: Sequence[int]
    classes: int

    @property
    def width(self) -> int:
        """The features of a patch that a head takes."""
        return self.grids[0].under().width


class Feed(NamedTuple):
    """What `fit_epochs` trains and validates on.

    Attributes:
        training: Gives an endless stream of batches that starts at an epoch, counted from 0.
        steps: Batches in an epoch.
        validation: One pass over the validation data, if there is any.
        most_steps: The most steps of all the sequences in a training batch, if known.
    """

    training: Callable[[int], tf.data.Dataset]
    steps: int
    validation: tf.data.Dataset | None
    most_steps: float = inf

    def fit(
        self, model: keras.Model, initial_epoch: int = 0, **kwargs: Any
    ) -> keras.callbacks.History:
        """Calls `model.fit` on this data."""
        is_short = self.most_steps <= TRAINING_ROWS
        with generator_errors(), short_batches() if is_short else nullcontext():
            return model.fit(
                self.training(initial_epoch),
                steps_per_epoch=self.steps,
                validation_data=self.validation,
                initial_epoch=initial_epoch,
                shuffle=False,
                **kwargs,
            )


def epoch_spans(lengths: Sequence[int], settings: Settings, epoch: int) -> list[tuple[int, range]]:
    """Returns an epoch's samples in order, each with the window of its sequence that is used.

    They depend on the seed and the epoch alone, so training can go on from any epoch.
    """
    rng = np.random.default_rng([settings.seed, epoch])
    order = rng.permutation(len(lengths)).tolist()
    starts = rng.integers(np.maximum(np.array(lengths) - settings.window, 0) + 1).tolist()
    return [(n, range(starts[n], min(starts[n] + settings.window, lengths[n]))) for n in order]


def bag_steps(lengths: Sequence[int], settings: Settings, epoch: int) -> list[tuple[int, Any]]:
    """Returns an epoch's bags in order, each with the steps of its sequence that are used.

    A window could miss a slide's one lesion, so a bag that is too long gives steps from all over.
    """
    rng = np.random.default_rng([settings.seed, epoch, 5])
    return [
        (n, span if len(span) == lengths[n] else np.sort(rng.permutation(lengths[n])[: len(span)]))
        for n, span in epoch_spans(lengths, settings, epoch)
    ]


def feature_feed(train: Examples, validation: Examples, settings: Settings) -> Feed:
    """Returns shuffled, windowed training batches, and whole upright sequences for validation.

    In each epoch a training sample comes in one of its treatments.
    """
    scan, size = Scan.of(settings), settings.batch_size
    lengths = [len(grid) for grid in train.grids]
    treatments = train.grids[0].treatments
    validation = validation._replace(grids=[grid.under() for grid in validation.grids])

    def batch(examples: Examples, positions: Sequence[int], spans: Sequence[Any] | None) -> tuple:
        grids = [examples.grids[position] for position in positions]
        return ragged_batch(grids, scan, spans), np.take(examples.labels, positions)

    def training(first_epoch: int) -> Iterator[tuple]:
        for epoch in count(first_epoch):
            chosen = (bag_steps if settings.on_bags else epoch_spans)(lengths, settings, epoch)
            picks = np.random.default_rng([settings.seed, epoch, 2]).integers(
                len(treatments), size=len(lengths)
            )
            grids = [grid.under(treatments[n]) for grid, n in zip(train.grids, picks, strict=True)]
            for start in range(0, len(chosen), size):
                yield batch(
                    train._replace(grids=grids), *zip(*chosen[start : start + size], strict=True)
                )

    spec = ragged_spec(train.width)
    groups = list(scoring_batches(validation.grids))
    return Feed(
        lambda first_epoch: pipeline(lambda: training(first_epoch), spec),
        ceil(len(lengths) / size),
        pipeline(lambda: (batch(validation, group, None) for group in groups), spec, len(groups))
        if groups
        else None,
        size * min(max(lengths), settings.window),
    )
