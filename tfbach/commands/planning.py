"""Reads, checks and splits a cohort for the commands that train."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from tfbach.cohort.cohort import Cohort
from tfbach.cohort.reading.reader import read_cohort
from tfbach.cohort.sample import Sample
from tfbach.cohort.splits.calibration_part import patients_needed
from tfbach.cohort.splits.checks import training_problems
from tfbach.cohort.splits.cross_validation import cross_validation
from tfbach.cohort.splits.folds import Fold, Split
from tfbach.cohort.splits.groups import in_order
from tfbach.cohort.splits.holdout import holdout
from tfbach.commands.settings import completed, for_this_machine
from tfbach.config import Settings, Sources
from tfbach.errors import refuse, wrong_call
from tfbach.models.heads.catalogue import fitting_of, head_named
from tfbach.runs.folder import check_free
from tfbach.training.plan import NOT_STARTED, Plan

log = logging.getLogger(__name__)


def read_for_training(data: str | Path, out: str | Path | None, sources: Sources) -> Cohort:
    """Reads a cohort, or lists everything that stands in the way of training on it.

    Args:
        data: The folder or manifest.
        out: The run's folder, or None if this process will not write it.
        sources: From `checked_sources`.
    """
    settings = sources.settings()
    if out is not None:
        check_free(Path(out))
    cohort = read_cohort(data, settings)
    # Files that fail only when decoded are listed in the same error. Whole slides would take hours.
    if cohort.failures() and not any(sample.is_bag for sample in cohort.samples):
        cohort = read_cohort(data, settings, deep=True)
    problems = training_problems(cohort, settings)
    refuse([*cohort.problems, *problems], NOT_STARTED)
    for note in (*cohort.notes(), *problems):
        log.warning("%s", note)
    return cohort


def make_plan(
    command: str,
    cohort: Cohort,
    out: str | Path | None,
    sources: Sources,
    *,
    final: bool = False,
    heads: Sequence[str] = (),
) -> Plan:
    """Completes the settings, and splits the cohort.

    Args:
        command: "train", "crossval", "tune" or "baseline".
        cohort: From `read_for_training`.
        out: The run's folder, or None if this process will not write it.
        sources: From `checked_sources`.
        final: Keep back no test part.
        heads: The heads that a search tries.
    """
    settings = completed(sources, cohort, heads)
    if (head_named(settings.head).fitting == "patches") != (command == "baseline"):
        raise wrong_call(f"Only `baseline` trains the head {settings.head}. Drop --head.")
    if settings.on_bags:
        _check_bag_training(settings, heads or [settings.head])
    chooses = bool(heads) or _stops_early(settings)
    if _stops_early(settings) and not heads and sources.options.get("refit"):
        raise wrong_call("--refit leaves no validation data for patience. Drop one of them.")
    # A solver is quick, so it is fitted twice instead: without the validation samples, and with.
    merges = settings.refit and not chooses and fitting_of(settings) != "solver"
    if command == "crossval":
        split = cross_validation(cohort.samples, settings, validation=not merges)
    else:
        split = holdout_split(cohort.samples, settings, final=final, searched=heads)
        if merges and not _calibrates_on_validation(fold := split.folds[0], settings):
            merged = replace(fold, train=in_order(fold.train + fold.validation), validation=())
            split = replace(split, folds=(merged,))
    plan = Plan(command, Path(out or ""), cohort, for_this_machine(settings), split, chooses)
    from tfbach.commands.encoder_notes import announce_encoders

    announce_encoders(plan.settings, plan.used_samples())
    return plan


def holdout_split(
    samples: Sequence[Sample],
    settings: Settings,
    *,
    final: bool = False,
    searched: Sequence[str] = (),
) -> Split:
    """Returns one fold. It has a calibration part unless out-of-fold answers are cheap.

    A random split is the paper's protocol, whose three parts stay as they are.
    """
    heads = searched or [settings.head]
    costly = any(head_named(head).fitted(settings.fine_tune) != "solver" for head in heads)
    return holdout(
        samples, settings, final=final, calibration=costly and settings.split != "random"
    )


def _calibrates_on_validation(fold: Fold, settings: Settings) -> bool:
    """Tells whether `refit` must leave the validation samples out of training, to calibrate on.

    A fine-tuned model with too few validation patients for the review flag does without: label
    smoothing bounds its confidence, and a small cohort needs every sample.
    """
    if fold.calibration:
        return False
    patients = {sample.patient for sample in fold.validation if sample.can_vouch}
    sets_flag = settings.split == "random" or len(patients) >= patients_needed(settings.coverage)
    return sets_flag or bool(settings.sensitivity or settings.specificity) or not settings.fine_tune


def _check_bag_training(settings: Settings, heads: Sequence[str]) -> None:
    if fitting_of(settings) in ("end to end", "patches"):
        raise wrong_call(
            "An encoder cannot be trained on whole slides or feature files, since a label says "
            "little about any one patch. Use `train` without --fine-tune, or outline regions."
        )
    if wide := [head for head in heads if head_named(head).passes > 1]:
        raise wrong_call(
            f"The head {wide[0]} needs a full grid of patches, and a slide's tissue has gaps. "
            "Choose attention or bilstm."
        )


def _stops_early(settings: Settings) -> bool:
    return fitting_of(settings) != "solver" and settings.patience > 0
