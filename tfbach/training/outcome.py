"""Turns a trained model and its test predictions into a run's folder."""

from collections import Counter
from collections.abc import Sequence
from importlib.metadata import version
from math import prod
from platform import python_version
from statistics import fmean
from typing import NamedTuple

import keras
import numpy as np
import pandas as pd

from tfbach.cohort.splits import Fold
from tfbach.evaluation.size_baseline import patch_count_predictions
from tfbach.files import write_text
from tfbach.models.graph import encoder_of
from tfbach.runs.model_file import save_model
from tfbach.runs.record import RunRecord
from tfbach.runs.results import scored_table, write_results
from tfbach.runs.run import CONFIG, RECORD
from tfbach.tables import write_csv
from tfbach.training.plan import Plan

_PACKAGES = ("tfbach", "tensorflow", "keras", "numpy")


class Outcome(NamedTuple):
    """One fold's test probabilities, curves, kept epoch and training time."""

    fold: Fold
    probabilities: np.ndarray
    history: pd.DataFrame
    epoch: int
    seconds: float


def write_run(
    plan: Plan, model: keras.Model, outcomes: Sequence[Outcome], notes: Sequence[str] = ()
) -> None:
    """Writes every file of a run."""
    out, cohort = plan.out, plan.cohort
    folds = [outcome.fold for outcome in outcomes]
    seen = [s for fold in folds if fold.repeat == 1 for s in (*fold.train, *fold.validation)]
    RunRecord(
        command=plan.command,
        classes=plan.classes,
        width=encoder_of(model).output.shape[-1],
        data=cohort.fingerprint(),
        samples=Counter(sample.label or "" for sample in plan.used_samples()),
        model_sha256=save_model(model, out),
        versions={"python": python_version()} | {name: version(name) for name in _PACKAGES},
        seen_contents=sorted({sample.content for sample in seen}),
        seen_patients=sorted({sample.patient for sample in seen if sample.patient}),
    ).write(out / RECORD)
    write_text(out / CONFIG, plan.settings.to_toml())
    write_csv(plan.split.table(), out / "splits.csv")
    history = pd.concat([each.history.assign(fold=each.fold.index) for each in outcomes])
    history.insert(0, "fold", history.pop("fold"))
    write_csv(history, out / "history.csv")
    facts = {
        "split": plan.split.description,
        "split_kind": plan.split.kind,
        "kept_epochs": [outcome.epoch for outcome in outcomes],
        "validation_accuracy": fmean(o.history["val_accuracy"][o.epoch - 1] for o in outcomes),
        "training_seconds": sum(outcome.seconds for outcome in outcomes),
        "notes": [*notes, *cohort.notes()],
    }
    scored = pd.concat([_scored(plan, outcome) for outcome in outcomes], ignore_index=True)
    write_results(out, scored, plan.classes, cohort.samples, plan.settings, facts, history)


def _scored(plan: Plan, outcome: Outcome) -> pd.DataFrame:
    fold, scale = outcome.fold, plan.settings.scale
    table = scored_table(fold.test, outcome.probabilities, plan.classes, plan.split.units, scale)
    if plan.cohort.has_regions:
        table["by_patch_count"] = patch_count_predictions(
            [prod(sample.grid(scale)) for sample in fold.train],
            [sample.label or "" for sample in fold.train],
            table["patches"].tolist(),
        )
    return table.assign(fold=fold.index, repeat=fold.repeat)
