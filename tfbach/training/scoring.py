"""The steps between a fold's training and its test figures: answer, calibrate and review."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import keras
import numpy as np
import pandas as pd

from tfbach.cohort.sample import Sample
from tfbach.cohort.splits.cross_validation import inner_folds
from tfbach.cohort.splits.folds import Fold
from tfbach.cohort.splits.groups import classes_of
from tfbach.evaluation.calibration import Calibration, HeldOut, calibration_for, tempered
from tfbach.evaluation.colour_baseline import ColourBaseline
from tfbach.evaluation.confidence import BEFORE
from tfbach.evaluation.predictions import probability_column
from tfbach.evaluation.size_baseline import patch_count_predictions
from tfbach.imaging.grids import Tiling
from tfbach.inference.classifier import head_scorer, reviewed
from tfbach.inference.robustness import changed_answers
from tfbach.models.preprocessing.scan import Scan
from tfbach.models.review import thinned
from tfbach.runs.results import scored_table
from tfbach.training.encoded_cohort import EncodedCohort, FoldModel
from tfbach.training.fit import Fit
from tfbach.training.folds import is_refitted
from tfbach.training.linear import fit_linear
from tfbach.training.reviewers import fit_reviewer

# An ensemble takes ten heads of any size, and further ones only up to 2 GB of weights in all.
_LEAST_HEADS, _ENSEMBLE_PARAMETERS = 10, 500_000_000


class FoldResult(NamedTuple):
    """One fold's model, and its answers for the test part before calibration.

    Attributes:
        head: None if the run's model does not hold it, as after the first repeat.
        validation: The answers for the validation part, unless the model was refitted on it.
        changed: With `robustness`, whether each test answer changes, for each kind of change.
    """

    fold: Fold
    encoded: EncodedCohort
    head: keras.Model | None
    fit: Fit
    test: HeldOut
    validation: HeldOut | None
    changed: dict[str, np.ndarray]


def answer_test_part(model: FoldModel) -> FoldResult:
    """Returns a fold's model with its answers for the test part."""
    fold, encoded, head, fit = model
    answer, settings, changed = _answering(encoded, head), encoded.plan.settings, {}
    validation = answer(fold.validation) if fold.validation and not is_refitted(settings) else None
    if settings.robustness and fold.test:
        changed = changed_answers(fold.test, encoded.encoding.views(), head, settings)
    fits = fold.index <= max(_LEAST_HEADS, _ENSEMBLE_PARAMETERS / head.count_params())
    kept = head if fold.repeat == 1 and fits else None
    return FoldResult(fold, encoded, kept, fit, answer(fold.test), validation, changed)


def calibration_answers(results: Sequence[FoldResult]) -> HeldOut:
    """Returns the answers on which the run's model is calibrated.

    They are, of the first that exists: the test folds of a cross-validation; a calibration part;
    inner folds of the training side, for a head that is quick to fit; and the validation part.
    """
    fold, encoded, head, *_ = results[0]
    plan = encoded.plan
    if len(results) > 1:
        return HeldOut.joined([result.test for result in results if result.fold.repeat == 1])
    if fold.calibration:
        return _answering(encoded, head)(fold.calibration)
    answers = _out_of_fold(encoded, fold) if plan.refits_cheaply else None
    answers = answers or results[0].validation or _answering(encoded, head)(fold.validation)
    if plan.validation_chooses and plan.settings.split != "random":
        chose = {sample.id for sample in fold.validation}
        tainted = [sample.id in chose for sample in answers.samples]
        return answers._replace(vouchers=np.where(tainted, "", answers.vouchers))
    return answers


def score_folds(results: Sequence[FoldResult], calibration: Calibration) -> pd.DataFrame:
    """Returns the calibrated and reviewed answers for every fold's test part.

    In a cross-validation, each fold is calibrated on the other folds of its repeat. The run's own
    calibration has seen every test sample, so it would flatter the figures.
    """
    tables = []
    for fold, encoded, _, _, test, _, changed in results:
        others = [r.test for r in results if r.fold.repeat == fold.repeat and r.fold is not fold]
        plan, own = encoded.plan, calibration
        if others:
            own = calibration_for(HeldOut.joined(others), plan.settings, plan.classes)
        tables.append(_scored(encoded, fold, test, own).assign(**changed))
    return pd.concat(tables, ignore_index=True)


def _answering(encoded: EncodedCohort, head: keras.Model) -> Callable[[Sequence[Sample]], HeldOut]:
    plan = encoded.plan
    score = head_scorer(head, Scan.of(plan.settings), plan.settings.orientations)

    def voucher(sample: Sample) -> str:
        if plan.settings.split == "random":
            return sample.content
        return plan.split.units[sample.id] if sample.can_vouch else ""

    def answer(samples: Sequence[Sample]) -> HeldOut:
        grids, labels, _ = encoded.examples(samples)
        vouchers = np.array([voucher(sample) for sample in samples], str)
        return HeldOut(samples, score(grids), np.array(labels, int), vouchers)

    return answer


def _out_of_fold(encoded: EncodedCohort, fold: Fold) -> HeldOut | None:
    head, settings, parts = encoded.empty_head(), encoded.plan.settings, []
    answer = _answering(encoded, head)
    for rest, held in inner_folds(fold.train + fold.validation, settings):
        some = _some_of_each_class(rest)
        fit_linear(head, encoded.examples(some), encoded.examples(()), settings)
        parts.append(answer(held))
    return HeldOut.joined(parts) if parts else None


def _some_of_each_class(samples: Sequence[Sample]) -> list[Sample]:
    """Thins a huge inner fold, since a penalised linear head changes little with more samples."""
    kept = list(thinned(samples))
    lacking = classes_of(samples) - classes_of(kept)
    return kept + [sample for sample in samples if sample.label in lacking]


def _scored(
    encoded: EncodedCohort, fold: Fold, test: HeldOut, calibration: Calibration
) -> pd.DataFrame:
    plan, tiling = encoded.plan, Tiling.of(encoded.plan.settings)
    reviewer = fit_reviewer(encoded, [fold], calibration.least)
    probabilities = tempered(test.probabilities, calibration.temperature).astype(np.float32)
    answers = reviewed(probabilities, (encoded.grids[s.id].mean() for s in fold.test), reviewer)
    extras = calibration.point, ColourBaseline.fit(fold.train + fold.validation, tiling)
    table = scored_table(fold.test, answers, plan.classes, plan.split.units, tiling, *extras)
    table[[BEFORE + probability_column(name) for name in plan.classes]] = test.probabilities.mean(0)
    if plan.cohort.has_slides:
        table["by_patch_count"] = patch_count_predictions(
            [len(sample.grid(tiling)) for sample in fold.train],
            [sample.label or "" for sample in fold.train],
            table["patches"].tolist(),
        )
    return table.assign(least=calibration.least, fold=fold.index, repeat=fold.repeat)
