"""Folds that test each sample once, in which each patient is in one part only."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from math import ceil
from typing import TYPE_CHECKING

import numpy as np

from tfbach.cohort.names import natural
from tfbach.cohort.sample import Sample
from tfbach.cohort.splits import checks
from tfbach.cohort.splits.folds import Fold, Split
from tfbach.cohort.splits.groups import (
    Group,
    Grouping,
    classes_of,
    grouping_of,
    joined,
    resampling_units,
)
from tfbach.cohort.splits.holdout import CANNOT, RUNS, holdout_parts
from tfbach.cohort.splits.stratify import stratify
from tfbach.errors import TfbachError, refuse
from tfbach.phrases import counted, some

if TYPE_CHECKING:
    from tfbach.config import Settings


INNER_FOLDS = 5


def inner_folds(samples: Sequence[Sample], settings: Settings) -> list[tuple[Group, Group]]:
    """Cuts a training side into folds for out-of-fold answers: pairs of training and held-out."""
    grouping = grouping_of(samples, settings, 2 * INNER_FOLDS)
    count, rng = min(INNER_FOLDS, len(grouping.groups)), np.random.default_rng([settings.seed, 1])
    pairs = [
        (joined([*rest, grouping.train_only]), held)
        for rest, held in _fold_sides(grouping, count, rng)
    ]
    return [(rest, held) for rest, held in pairs if held and len(classes_of(rest)) > 1]


def cross_validation(
    samples: Sequence[Sample], settings: Settings, *, validation: bool = True
) -> Split:
    """Returns folds that test each sample once a repeat. Rows marked `test` are left out.

    Args:
        samples: Labelled samples, in any order.
        settings: `folds`, `repeats`, `group`, `split` and `seed` are used.
        validation: Cut validation data from each fold's training side.
    """
    refuse(checks.split_problems(samples, settings), CANNOT)
    used = checks.training_side(samples, settings)
    by_site = settings.group == "site"
    if by_site:
        grouping = grouping_of(used, settings, RUNS, within_sites=True)
    else:
        grouping = _grouping_for_folds(used, settings)

    folds: list[Fold] = []
    for repeat in range(1, settings.repeats + 1):
        rng = np.random.default_rng([settings.seed, repeat])
        sides = _site_sides(grouping) if by_site else _fold_sides(grouping, settings.folds, rng)
        for rest, test in sides:
            train, held = joined([*rest, grouping.train_only]), joined([])
            if validation:
                train, held = _cut_validation(replace(grouping, groups=rest), rng)
            folds.append(Fold(len(folds) + 1, repeat, train, held, test))

    count = len(folds) // settings.repeats
    how = f"Each of {count} sites is held out in turn" if by_site else f"{count} stratified folds"
    again = f", repeated {settings.repeats} times" if settings.repeats > 1 else ""
    sentences = [
        f"{how}{again}, over {counted(len(used) - len(grouping.train_only), 'sample')}.",
        "Validation samples are taken from each fold's training samples."
        if validation
        else "Each fold trains on all the other samples, with no validation data.",
        grouping.description,
        *_caveats(folds, used, len(samples) - len(used)),
    ]
    kind = "sites" if by_site else grouping.kind
    return Split(tuple(folds), kind, " ".join(sentences), resampling_units(samples, grouping))


def _grouping_for_folds(samples: Sequence[Sample], settings: Settings) -> Grouping:
    """Returns at least one group for each fold, and shortens runs of neighbours to get them."""
    runs = settings.folds * ceil(RUNS / settings.folds)
    grouping = grouping_of(samples, settings, runs)
    while len(grouping.groups) < settings.folds:
        if not grouping.runs or runs > len(samples):
            most = len(grouping.groups)
            raise TfbachError(
                f"{CANNOT} into {settings.folds} folds: it has {counted(most, grouping.noun)}, "
                f"and none may be divided. Give --folds {most} or fewer."
            )
        runs *= 2
        grouping = grouping_of(samples, settings, runs)
    return grouping


def _fold_sides(
    grouping: Grouping, count: int, rng: np.random.Generator
) -> Iterator[tuple[list[Group], Group]]:
    """Yields the training side and the test part of each of `count` folds."""
    parts = stratify(grouping.groups, [1] * count, rng)
    for held in parts:
        yield [group for part in parts if part is not held for group in part], joined(held)


def _site_sides(grouping: Grouping) -> Iterator[tuple[list[Group], Group]]:
    """Yields a training side and a test part for each site, sharing no patient or image."""
    samples = joined(grouping.groups)
    for site in sorted({sample.site or "" for sample in samples}, key=natural):
        rest = [group for group in grouping.groups if all(s.site != site for s in group)]
        yield rest, tuple(sample for sample in samples if sample.site == site)


def _cut_validation(side: Grouping, rng: np.random.Generator) -> list[Group]:
    """Returns a fold's training and validation parts. A class in one group only is trained on."""
    train, validation = holdout_parts(side, 1, rng) if side.groups else ((), ())
    if not validation or not classes_of(validation) <= classes_of(train):
        raise TfbachError(
            f"{CANNOT}: a fold leaves {counted(len(side.groups), side.noun)} for training, of "
            "which none can be spared for validation. Add other patients, or give more --folds."
        )
    return [train, validation]


def _caveats(folds: Sequence[Fold], used: Sequence[Sample], left_out: int) -> Iterator[str]:
    classes = classes_of(used)
    if left_out:
        yield f"The given split's test part, {counted(left_out, 'sample')}, is not used."
    if any(len(fold.train + fold.validation + fold.test) < len(used) for fold in folds):
        yield "A patient or image that a held-out site shares is left out of that fold's training."
    for part, name in (("train", "training"), ("validation", "validation")):
        missing = [classes - classes_of(getattr(fold, part)) for fold in folds if fold.parts[part]]
        if short := sum(map(bool, missing)):
            labels = some(sorted(chain(*missing)))
            yield f"In {counted(short, 'fold')} the {name} part lacks {labels}."
