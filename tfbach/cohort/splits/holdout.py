"""Splits with one test part, in which each patient is in one part only."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np

from tfbach.cohort.sample import PARTS, Sample
from tfbach.cohort.splits import checks
from tfbach.cohort.splits.calibration_part import calibration_part
from tfbach.cohort.splits.folds import Fold, Split
from tfbach.cohort.splits.groups import (
    Group,
    Grouping,
    classes_of,
    grouping_of,
    in_order,
    joined,
    resampling_units,
)
from tfbach.cohort.splits.stratify import stratify
from tfbach.errors import TfbachError, refuse, wrong_call
from tfbach.phrases import some

if TYPE_CHECKING:
    from tfbach.config import Settings


HELD_OUT = 0.15
# The most of the known patients' samples that validation and test take, when others only train.
_MOST_HELD_OUT = (0.2, 0.4)
# Runs of neighbours are as long as a held-out part, since each cut may pass through a case.
RUNS = round(1 / HELD_OUT)
CANNOT = "The cohort cannot be split"
_CUT_BY = {"patients": "patient", "slides": "slide", "neighbours": "runs of neighbouring names"}


def holdout(
    samples: Sequence[Sample], settings: Settings, *, final: bool = False, calibration: bool = False
) -> Split:
    """Returns one fold of about 70/15/15, or the one that a split column gives.

    Args:
        samples: Labelled samples, in any order.
        settings: `split`, `seed` and `coverage` are used.
        final: Keep back no test part. Rows marked `test` are then trained on too.
        calibration: Also hold out calibration patients, if enough can be spared. This never
            changes the test part.
    """
    refuse(checks.split_problems(samples, settings), CANNOT)
    rng = np.random.default_rng(settings.seed)
    if checks.obeys_column(samples, settings):
        split = _as_given(samples, settings, rng, final)
    else:
        grouping = grouping_of(samples, settings, RUNS)
        train, validation, *test = _with_every_class(grouping, 1 if final else 2, rng)
        fold = Fold(1, 1, train, validation, test[0] if test else ())
        method = f"The parts are stratified by class. {grouping.description}"
        split = Split((fold,), grouping.kind, method, resampling_units(samples, grouping))
    if not calibration:
        return split
    (fold,) = split.folds
    # Where validation rows are given, the training rows are a benchmark's, and stay as they are.
    is_given = split.kind == "given" and any(sample.part == "validation" for sample in samples)
    source, most = ("validation", 1 / 2) if is_given else ("train", 1 / 3)
    rest, held = calibration_part(fold.parts[source], settings.coverage, most, rng)
    changes: dict[str, Any] = {source: rest, "calibration": held}
    return replace(split, folds=(replace(fold, **changes),))


def split_around(samples: Sequence[Sample], seen: Sequence[Sample], settings: Settings) -> Split:
    """Returns one fold for a model that has seen some samples. Their patients are not held out.

    Of the other patients, up to half calibrate and the rest are tested.
    """
    contents = {sample.content for sample in seen}
    if not contents <= {sample.content for sample in samples}:
        raise wrong_call("trained_on has samples that are not in the cohort. Give their cohort.")
    grouping = grouping_of(samples, settings, RUNS)
    new = joined(g for g in grouping.groups if not any(s.content in contents for s in g))
    if not new:
        raise wrong_call(
            f"The model has seen every {grouping.noun} of the cohort, so none is left to test or "
            "calibrate it on. Give a cohort that also has others."
        )
    test, held = calibration_part(
        new, settings.coverage, 1 / 2, np.random.default_rng(settings.seed)
    )
    fold = Fold(1, 1, in_order(s for s in samples if s.content in contents), (), test, held)
    method = f"The model's owner named the samples that it has seen. {grouping.description}"
    return Split((fold,), grouping.kind, method, resampling_units(samples, grouping))


def _as_given(
    samples: Sequence[Sample], settings: Settings, rng: np.random.Generator, final: bool
) -> Split:
    train, validation, test = (in_order(s for s in samples if s.part == part) for part in PARTS)
    sentences = ["The split is the one given with the data."]
    if final and test:
        train, test = in_order(train + test), ()
        sentences.append("A final model is also trained on the samples marked test.")
    elif not final and not test:
        raise TfbachError(f"{CANNOT}: {checks.NO_TEST_ROWS}")
    grouping = grouping_of(train, settings, RUNS)
    if not validation:
        train, validation = _with_every_class(grouping, 1, rng)
        sentences.append(
            f"Validation samples are taken from its training samples, by {_CUT_BY[grouping.kind]}."
        )
    if unknown := sum(not sample.patient for sample in samples):
        sentences.append(
            f"Patients were unknown for {unknown:,} of {len(samples):,} samples, so a patient "
            "may be in both the training and the test data (leakage)."
        )
    fold = Fold(1, 1, train, validation, test)
    return Split((fold,), "given", " ".join(sentences), resampling_units(samples, grouping))


def _with_every_class(grouping: Grouping, held: int, rng: np.random.Generator) -> list[Group]:
    """Returns a training part and `held` smaller ones, or raises if any must lack a class."""
    refuse(checks.small_classes(grouping.groups, grouping.noun, held + 1), CANNOT)
    parts = holdout_parts(grouping, held, rng)
    classes = classes_of(chain(*parts))
    if missing := sorted(label for part in parts for label in classes - classes_of(part)):
        raise TfbachError(
            f"{CANNOT}: no way was found to give {some(missing)} to each of {held + 1} parts "
            f"while keeping each {grouping.noun} whole. Add samples from other patients, use "
            "`crossval`, or accept figures that overstate with --split random."
        )
    return parts


def holdout_parts(grouping: Grouping, held: int, rng: np.random.Generator) -> list[Group]:
    """Returns a training part and `held` parts that each have about 15% of all the samples."""
    grouped = sum(map(len, grouping.groups))
    share = HELD_OUT * (1 + len(grouping.train_only) / grouped)
    shares = [min(share, most) for most in _MOST_HELD_OUT[:held]]
    train, *others = stratify(grouping.groups, [1 - sum(shares), *shares], rng)
    return [joined([*train, grouping.train_only]), *map(joined, others)]
