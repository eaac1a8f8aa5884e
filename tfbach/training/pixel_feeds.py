"""The batches on which an encoder is trained: of whole samples, or of single patches."""

from collections.abc import Callable, Iterator, Sequence
from itertools import count, islice
from math import ceil

import numpy as np

from tfbach import progress
from tfbach.cohort.sample import Sample
from tfbach.cohort.splits.folds import Fold
from tfbach.errors import Problem, refuse
from tfbach.extraction.patches import PatchRequest, readable_patches, stream_patches
from tfbach.extraction.pipelines import pipeline
from tfbach.extraction.pixel_batches import PixelReader
from tfbach.imaging.grids import tilings_of
from tfbach.training.batches import Feed, epoch_spans
from tfbach.training.plan import NOT_STARTED, Plan

KEPT_BYTES = 2**30  # Decoded patches that stay in memory between epochs.
SHUFFLED_PATCHES = 4096  # 800 MB, from about 85 BACH photos.

Labelled = tuple[np.ndarray, int]
Windows = list[tuple[Sample, range]]


def check_readable(plan: Plan) -> None:
    """Decodes every sample once, and lists all that fail before any training."""
    tiling, problems = tilings_of(plan.settings)[0], []
    samples = plan.used_samples()
    with progress.task("Reading patches", sum(len(s.grid(tiling)) for s in samples)) as advance:
        for _, item in stream_patches(PatchRequest(sample, tiling) for sample in samples):
            advance(1)
            if isinstance(item, Problem):
                problems.append(item)
    refuse(dict.fromkeys(problems), NOT_STARTED)


def sample_feed(plan: Plan, fold: Fold) -> Feed:
    """Returns batches of samples, augmented in training. A long sequence gives a window."""
    settings, reader = plan.settings, PixelReader(plan.settings, KEPT_BYTES)

    def batches(samples: Sequence[Sample], epoch: int, training: bool) -> Iterator[tuple]:
        chosen, size = windows(plan, samples, epoch), settings.batch_size
        rng = np.random.default_rng([settings.seed, epoch, 3])
        for start in range(0, len(chosen), size):
            some, spans = zip(*chosen[start : start + size], strict=True)
            batch = reader.batch(some, spans, rng if training and settings.augment else None)
            yield tuple(batch), plan.labels(some)

    return _feed(
        fold, batches, tuple(reader.spec), lambda part: ceil(len(part) / settings.batch_size)
    )


def patch_feed(plan: Plan, fold: Fold) -> Feed:
    """Returns shuffled batches of single patches, each with its sample's label."""
    settings, reader = plan.settings, PixelReader(plan.settings)

    def patches(samples: Sequence[Sample], epoch: int) -> Iterator[Labelled]:
        chosen = windows(plan, samples, epoch)
        requests = [PatchRequest(sample, reader.tilings[0], span) for sample, span in chosen]
        labels = plan.labels([sample for sample, _ in chosen])
        return ((patch, labels[n]) for n, patch in readable_patches(requests))

    def batches(samples: Sequence[Sample], epoch: int, training: bool) -> Iterator[tuple]:
        items = patches(samples, epoch)
        if training:
            items = _shuffled(items, np.random.default_rng([settings.seed, epoch, 1]))
        while batch := list(islice(items, settings.batch_size)):
            yield tuple(map(np.stack, zip(*batch, strict=True)))

    def steps(part: Sequence[Sample]) -> int:
        return ceil(sum(len(span) for _, span in windows(plan, part, 0)) / settings.batch_size)

    return _feed(fold, batches, reader.spec.patches, steps)


def windows(plan: Plan, samples: Sequence[Sample], epoch: int) -> Windows:
    """Returns an epoch's samples in order, each with the window of its sequence that is used."""
    tiling = tilings_of(plan.settings)[0]
    lengths = [len(sample.grid(tiling)) for sample in samples]
    return [(samples[n], span) for n, span in epoch_spans(lengths, plan.settings, epoch)]


def _feed(
    fold: Fold,
    batches: Callable[[Sequence[Sample], int, bool], Iterator[tuple]],
    spec: object,
    steps: Callable[[Sequence[Sample]], int],
) -> Feed:
    def training(first_epoch: int) -> Iterator[tuple]:
        for epoch in count(first_epoch):
            yield from batches(fold.train, epoch, True)

    return Feed(
        lambda first_epoch: pipeline(lambda: training(first_epoch), spec),
        steps(fold.train),
        pipeline(lambda: batches(fold.validation, 0, False), spec, steps(fold.validation))
        if fold.validation
        else None,
    )


def _shuffled(items: Iterator[Labelled], rng: np.random.Generator) -> Iterator[Labelled]:
    """Shuffles through a buffer, as tf.data does, but in the same order after a restart."""
    held: list[Labelled] = []
    for patch, label in items:
        held.append((patch.copy(), label))  # A NumPy view would keep the whole image in memory.
        if len(held) == SHUFFLED_PATCHES:
            yield held.pop(rng.integers(len(held)))
    yield from (held[n] for n in rng.permutation(len(held)))
