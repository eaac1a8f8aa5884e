"""Hold-out splits and cross-validation folds, in which no patient is on two sides."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from math import ceil
from typing import TYPE_CHECKING, Any

import numpy as np

from tfbach.cohort.names import natural
from tfbach.cohort.sample import PARTS, Sample
from tfbach.cohort.splits import checks
from tfbach.cohort.splits.calibration_part import calibration_part
from tfbach.cohort.splits.groups import (
    Group,
    Grouping,
    Kind,
    classes_of,
    grouping_of,
    in_order,
    resampling_units,
)
from tfbach.cohort.splits.stratify import stratify
from tfbach.errors import TfbachError, refuse, wrong_call
from tfbach.phrases import counted, some

if TYPE_CHECKING:
    import pandas as pd

    from tfbach.config import Settings

HELD_OUT = 0.15
INNER_FOLDS = 5
# The most of the known patients' samples that validation and test take, when others only train.
_MOST_HELD_OUT = (0.2, 0.4)
# Runs of neighbours are as long as a held-out part, since each cut may pass through a case.
_RUNS = round(1 / HELD_OUT)
_CANNOT = "The cohort cannot be split"
_CUT_BY = {"patients": "patient", "slides": "slide", "neighbours": "runs of neighbouring names"}


@dataclass(frozen=True)
class Fold:
    """The samples of one model.

    Attributes:
        index: From 1, and unique across repeats.
        repeat: From 1.
        validation: The samples that choose the epoch, and in a search the settings.
        calibration: Patients who choose nothing, held out to set the review flag. It is empty where
            out-of-fold answers serve instead, or where too few patients can be spared.
    """

    index: int
    repeat: int
    train: Group
    validation: Group
    test: Group
    calibration: Group = ()

    @property
    def parts(self) -> dict[str, Group]:
        """The samples of each part, under the part's name in `splits.csv`."""
        return {
            name: getattr(self, name) for name in ("train", "validation", "calibration", "test")
        }


@dataclass(frozen=True)
class Split:
    """One or more folds, and how they were made.

    Attributes:
        method: Sentences on how the parts were chosen.
        units: For each sample's id, the patient or its stand-in, by which results are resampled.
    """

    folds: tuple[Fold, ...]
    kind: Kind
    method: str
    units: dict[str, str]

    def description(self, *, refitted: bool = False) -> str:
        """Returns the sizes of the parts and the method, for a model that was refitted or not."""
        refit = (
            " The head was then refitted on its validation samples too, so its validation figures "
            "are from before that."
        )
        if len(self.folds) > 1:
            return self.method + refit * refitted
        (fold,) = self.folds
        held = () if refitted else fold.validation
        counts = {"validation": len(held), "calibration": len(fold.calibration)}
        sizes = [f"{len(fold.train + fold.validation) - len(held):,} training"]
        sizes += [f"{count:,} {name}" for name, count in counts.items() if count]
        test = f"{len(fold.test):,}" if fold.test else "no"
        return f"{', '.join(sizes)} and {test} test samples. {self.method}{refit * refitted}"

    def table(self) -> pd.DataFrame:
        """Returns `id,patient,fold,part` for every sample in every fold that uses it."""
        import pandas as pd

        rows = [
            (sample.id, sample.patient or "", fold.index, part)
            for fold in self.folds
            for part, samples in fold.parts.items()
            for sample in samples
        ]
        return pd.DataFrame(rows, columns=["id", "patient", "fold", "part"])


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
    refuse(checks.split_problems(samples, settings), _CANNOT)
    rng = np.random.default_rng(settings.seed)
    if checks.obeys_column(samples, settings):
        split = _as_given(samples, settings, rng, final)
    else:
        grouping = grouping_of(samples, settings, _RUNS)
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
    grouping = grouping_of(samples, settings, _RUNS)
    new = _joined(g for g in grouping.groups if not any(s.content in contents for s in g))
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


def inner_folds(samples: Sequence[Sample], settings: Settings) -> list[tuple[Group, Group]]:
    """Cuts a training side into folds for out-of-fold answers: pairs of training and held-out."""
    grouping = grouping_of(samples, settings, 2 * INNER_FOLDS)
    count, rng = min(INNER_FOLDS, len(grouping.groups)), np.random.default_rng([settings.seed, 1])
    pairs = [
        (_joined([*rest, grouping.train_only]), held)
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
    refuse(checks.split_problems(samples, settings), _CANNOT)
    used = checks.training_side(samples, settings)
    by_site = settings.group == "site"
    if by_site:
        grouping = grouping_of(used, settings, _RUNS, within_sites=True)
    else:
        grouping = _grouping_for_folds(used, settings)

    folds: list[Fold] = []
    for repeat in range(1, settings.repeats + 1):
        rng = np.random.default_rng([settings.seed, repeat])
        sides = _site_sides(grouping) if by_site else _fold_sides(grouping, settings.folds, rng)
        for rest, test in sides:
            train, held = _joined([*rest, grouping.train_only]), _joined([])
            if validation:
                train, held = _cut_validation(replace(grouping, groups=rest), rng)
            folds.append(Fold(len(folds) + 1, repeat, train, held, test))

    count = len(folds) // settings.repeats
    how = f"Each of {count} sites is held out in turn" if by_site else f"{count} stratified folds"
    again = f", repeated {settings.repeats} times" if settings.repeats > 1 else ""
    sentences = [
        f"{how}{again}, over {counted(len(used) - len(grouping.train_only), 'sample')}.",
        "Validation data is cut from each fold's training side."
        if validation
        else "Each fold trains on all the other samples, with no validation data.",
        grouping.description,
        *_caveats(folds, used, len(samples) - len(used)),
    ]
    kind = "sites" if by_site else grouping.kind
    return Split(tuple(folds), kind, " ".join(sentences), resampling_units(samples, grouping))


def _as_given(
    samples: Sequence[Sample], settings: Settings, rng: np.random.Generator, final: bool
) -> Split:
    train, validation, test = (in_order(s for s in samples if s.part == part) for part in PARTS)
    sentences = ["The split is the one given with the data."]
    if final and test:
        train, test = in_order(train + test), ()
        sentences.append("A final model is also trained on the samples marked test.")
    elif not final and not test:
        raise TfbachError(f"{_CANNOT}: {checks.NO_TEST_ROWS}")
    grouping = grouping_of(train, settings, _RUNS)
    if not validation:
        train, validation = _with_every_class(grouping, 1, rng)
        sentences.append(
            f"Validation data is cut from its training side, by {_CUT_BY[grouping.kind]}."
        )
    if unknown := sum(not sample.patient for sample in samples):
        sentences.append(
            f"Patients were unknown for {unknown:,} of {len(samples):,} samples, so one of them "
            "may be on two sides."
        )
    fold = Fold(1, 1, train, validation, test)
    return Split((fold,), "given", " ".join(sentences), resampling_units(samples, grouping))


def _with_every_class(grouping: Grouping, held: int, rng: np.random.Generator) -> list[Group]:
    """Returns a training part and `held` smaller ones, or raises if any must lack a class."""
    refuse(checks.small_classes(grouping.groups, grouping.noun, held + 1), _CANNOT)
    parts = _holdout_parts(grouping, held, rng)
    classes = classes_of(chain(*parts))
    if missing := sorted(label for part in parts for label in classes - classes_of(part)):
        raise TfbachError(
            f"{_CANNOT}: no way was found to give {some(missing)} to each of {held + 1} parts "
            f"while keeping each {grouping.noun} whole. Add samples from other patients, use "
            "`crossval`, or accept figures that overstate with --split random."
        )
    return parts


def _holdout_parts(grouping: Grouping, held: int, rng: np.random.Generator) -> list[Group]:
    """Returns a training part and `held` parts that each have about 15% of all the samples."""
    grouped = sum(map(len, grouping.groups))
    share = HELD_OUT * (1 + len(grouping.train_only) / grouped)
    shares = [min(share, most) for most in _MOST_HELD_OUT[:held]]
    train, *others = stratify(grouping.groups, [1 - sum(shares), *shares], rng)
    return [_joined([*train, grouping.train_only]), *map(_joined, others)]


def _grouping_for_folds(samples: Sequence[Sample], settings: Settings) -> Grouping:
    """Returns at least one group for each fold, and shortens runs of neighbours to get them."""
    runs = settings.folds * ceil(_RUNS / settings.folds)
    grouping = grouping_of(samples, settings, runs)
    while len(grouping.groups) < settings.folds:
        if not grouping.runs or runs > len(samples):
            most = len(grouping.groups)
            raise TfbachError(
                f"{_CANNOT} into {settings.folds} folds: it has {counted(most, grouping.noun)}, "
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
        yield [group for part in parts if part is not held for group in part], _joined(held)


def _site_sides(grouping: Grouping) -> Iterator[tuple[list[Group], Group]]:
    """Yields a training side and a test part for each site, sharing no patient or image."""
    samples = _joined(grouping.groups)
    for site in sorted({sample.site or "" for sample in samples}, key=natural):
        rest = [group for group in grouping.groups if all(s.site != site for s in group)]
        yield rest, tuple(sample for sample in samples if sample.site == site)


def _cut_validation(side: Grouping, rng: np.random.Generator) -> list[Group]:
    """Returns a fold's training and validation parts. A class in one group only is trained on."""
    train, validation = _holdout_parts(side, 1, rng) if side.groups else ((), ())
    if not validation or not classes_of(validation) <= classes_of(train):
        raise TfbachError(
            f"{_CANNOT}: a fold leaves {counted(len(side.groups), side.noun)} for training, of "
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


def _joined(groups: Iterable[Group]) -> Group:
    return in_order(chain.from_iterable(groups))
