"""Trains a model for each fold, and keeps each finished one so that a restart skips it."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from tfbach import progress
from tfbach.cohort.splits.folds import Fold
from tfbach.config import Settings
from tfbach.extraction.cluster import run_on_workers
from tfbach.files import is_intact_zip, remove
from tfbach.training.batches import Examples
from tfbach.training.encoded_cohort import EncodedCohort, FoldModel
from tfbach.training.fine_tuning import fine_tuned_model, new_fine_tuning
from tfbach.training.fit import Fit, succeeded
from tfbach.training.heads import fit_head, is_solved
from tfbach.training.linear import fit_linear
from tfbach.training.pixel_feeds import check_readable
from tfbach.training.plan import Plan

# Takes a fold, an epoch and its curves, as soon as that epoch ends.
OnEpoch = Callable[[int, int, dict[str, float]], None]


def fit_folds(encoded: EncodedCohort, work: Path, on_epoch: OnEpoch) -> Iterator[FoldModel]:
    """Trains every fold's head on cached features. Each result is read when it is asked for."""
    folds = _files(encoded.plan, work)
    lacking = [path for path in folds if not is_intact_zip(path)]
    if lacking and (address := encoded.plan.settings.scheduler):
        tasks = [_task(encoded, folds[path]) for path in lacking]
        with progress.task("Training on the workers", len(lacking)) as advance:
            for position, fit in run_on_workers(address, _fit, tasks):
                fit.write(lacking[position])
                advance(1)
    elif len(lacking) == len(folds) == 1:  # This spares reading the only fit back.
        ((path, fold),) = folds.items()
        fit = _train_fold(encoded.plan, fold, path, on_epoch, encoded)
        return iter([frozen_model(encoded, fold, fit)])
    else:
        for path in lacking:
            _train_fold(encoded.plan, folds[path], path, on_epoch, encoded)
    return (frozen_model(encoded, fold, Fit.read(path)) for path, fold in folds.items())


def fine_tune_folds(plan: Plan, work: Path, on_epoch: OnEpoch) -> Iterator[FoldModel]:
    """Trains every fold's encoder and head. Each result is read when it is asked for."""
    folds = _files(plan, work)
    if lacking := [path for path in folds if not is_intact_zip(path)]:
        check_readable(plan)
    for path in lacking:
        _train_fold(plan, folds[path], path, on_epoch)
    return (fine_tuned_model(plan, f, Fit.read(path)) for path, f in folds.items())


def frozen_model(encoded: EncodedCohort, fold: Fold, fit: Fit) -> FoldModel:
    """Returns the model of a head that was trained on cached features."""
    head = encoded.empty_head()
    head.set_weights(fit.weights)
    return FoldModel(fold, encoded, head, replace(fit, weights=[]))


def is_refitted(settings: Settings) -> bool:
    """Tells whether heads are fitted a second time, on their validation samples too."""
    return settings.refit and is_solved(settings)


def refit(model: FoldModel) -> FoldModel:
    """Under `refit`, returns a head of the whole training side, with the first fit's curves."""
    fold, encoded, _, fit = model
    if not is_refitted(encoded.plan.settings):
        return model
    everything, head = encoded.examples(fold.train + fold.validation), encoded.empty_head()
    again = fit_linear(head, everything, encoded.examples(()), encoded.plan.settings)
    return FoldModel(fold, encoded, head, replace(fit, converged=again.converged))


def _files(plan: Plan, work: Path) -> dict[Path, Fold]:
    return {work / f"fold-{fold.index}.npz": fold for fold in plan.split.folds}


def _train_fold(
    plan: Plan, fold: Fold, path: Path, on_epoch: OnEpoch, encoded: EncodedCohort | None = None
) -> Fit:
    count, checkpoint = len(plan.split.folds), path.with_suffix(".epoch.npz")
    description = "Training" if count == 1 else f"Training fold {fold.index} of {count}"
    how: dict[str, Any] = {"description": description, "checkpoint": checkpoint}
    how["on_epoch"] = partial(on_epoch, fold.index)
    if encoded:
        fit = _fit(*_task(encoded, fold), **how)
    else:
        fit = succeeded(
            new_fine_tuning(_seeded(plan, fold), fold).fit([plan.settings.patience], **how)
        )
    fit.write(path)
    remove(checkpoint)
    return fit


def _seeded(plan: Plan, fold: Fold) -> Plan:
    """Gives each fold its own starting weights and order of samples."""
    seed = (plan.settings.seed + fold.index - 1) % 2**31
    return replace(plan, settings=plan.settings.replace(seed=seed))


def _task(encoded: EncodedCohort, fold: Fold) -> tuple[Examples, Examples, Settings]:
    settings = _seeded(encoded.plan, fold).settings
    return encoded.examples(fold.train), encoded.examples(fold.validation), settings


def _fit(train: Examples, validation: Examples, settings: Settings, **how: Any) -> Fit:
    return succeeded(fit_head(train, validation, settings, [settings.patience], **how))
