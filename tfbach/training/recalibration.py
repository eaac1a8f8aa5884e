"""Calibrates a finished run again on other patients, and writes the result as a new run."""

import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from tfbach import progress
from tfbach.cohort.sample import Sample
from tfbach.config import Settings, config_text
from tfbach.errors import refuse
from tfbach.evaluation.calibration import HeldOut, calibration_for, tempered
from tfbach.evaluation.confidence import BEFORE
from tfbach.evaluation.embeddings import Embeddings
from tfbach.evaluation.predictions import probability_column
from tfbach.extraction.extract import extract
from tfbach.extraction.grids import JoinedGrid, mean_rows
from tfbach.files import aside, write_text
from tfbach.formats import FORMAT_VERSION
from tfbach.imaging.grids import Tiling
from tfbach.inference.classifier import Grids, head_scorer, reviewed
from tfbach.inference.predictor import Predictor
from tfbach.models.graph import heads_of
from tfbach.models.heads.architectures import apply_temperature
from tfbach.models.preprocessing.scan import Scan
from tfbach.models.review import Reviewer, thinned
from tfbach.runs.calibration_files import calibration_note, review_basis, write_calibration_answers
from tfbach.runs.model_file import load_reviewer, quantized_files, save_model, save_parts
from tfbach.runs.results import scored_table, write_results
from tfbach.runs.run import CONFIG, PATCH_REVIEWER, RECORD, REVIEWER, TRIALS, TRIALS_TABLE, Run
from tfbach.runs.used_settings import used_settings

_FOLDS = 20
_OF_TRAINING = ("kept_epochs", "validation_accuracy", "training_seconds")
_REMEDY = (
    "Give more patients, name them in a patient column or with --patient-pattern, or lower "
    "--coverage."
)


def recalibrate(
    run: Run,
    predictor: Predictor,
    samples: Sequence[Sample],
    units: Mapping[str, str],
    settings: Settings,
    out: Path,
    source: str,
    notes: Sequence[str],
) -> None:
    """Writes the files of a run with the same model, calibrated on these samples.

    Args:
        run: The finished run.
        predictor: Its predictor, whose model is changed.
        samples: Labelled samples of patients who are new to the model.
        units: Each sample's patient, or what stands in for one.
        settings: The run's, with the coverage and the operating point to calibrate for.
        out: The new run's folder.
        source: The name of the samples' cohort, for the report.
        notes: Sentences for the summary.
    """
    reviewer = load_reviewer(run)
    with predictor.feature_folder() as folder:
        found, problems = extract(samples, predictor.views, folder)
        refuse(problems, "Calibration has not started. Mend or remove these")
        grids = {sample.id: grid for sample, grid in found}

        def means(some: Sequence[Sample]) -> np.ndarray:
            return mean_rows([grids[sample.id] for sample in some], len(reviewer.centre))

        def extended(known: Sequence[Sample], least: float) -> Reviewer:
            some = thinned(known)
            return reviewer.extended(means(some), [units[sample.id] for sample in some], least)

        answers = _answers(predictor, samples, list(grids.values()), units)
        calibration = calibration_for(answers, settings, run.classes)
        scored = _cross_fitted(run, answers, grids, units, extended, settings)
        reviewers = {REVIEWER: extended(samples, calibration.least)}
        embeddings = Embeddings.of(samples, units, means)

    for head in heads_of(predictor.model):
        apply_temperature(head, calibration.temperature)
    record, patients = run.record, {sample.patient for sample in samples if sample.patient}
    if PATCH_REVIEWER in record.parts:
        reviewers[PATCH_REVIEWER] = replace(
            load_reviewer(run, PATCH_REVIEWER), least=calibration.least
        )
    with progress.task("Writing the model", 0):
        changes = {
            "format": FORMAT_VERSION,
            "model_sha256": save_model(predictor.model, out),
            "parts": save_parts(reviewers, quantized_files(run), out),
            "calibration": review_basis(calibration),
            "operating_point": calibration.point,
            "seen_contents": sorted(
                {*record.seen_contents, *(m.content for s in samples for m in s.members)}
            ),
            "seen_patients": sorted({*record.seen_patients, *patients}),
        }
    record.model_copy(update=changes).write(out / RECORD)
    used = used_settings(record.command, settings)
    write_text(out / CONFIG, config_text(used))
    for name in ("splits.csv", "history.csv", TRIALS, TRIALS_TABLE):
        if (run.folder / name).exists():
            with aside(out / name) as partial:
                shutil.copyfile(run.folder / name, partial)
    write_calibration_answers(out, answers, calibration, run.classes)
    facts = {name: run.metrics[name] for name in _OF_TRAINING} | {
        "split": f"The model of {run.folder.name}, on the patients of {source}. Each patient's "
        "answers here were calibrated on the other patients.",
        "split_kind": "external",
        "temperatures": [t * calibration.temperature for t in run.metrics["temperatures"]],
        "notes": [
            calibration_note(calibration, run.classes, settings.coverage, _REMEDY),
            *([calibration.point.note()] if calibration.point else []),
            *notes,
        ],
        "data": source,
    }
    write_results(
        *(out, scored, run.classes, samples, used, facts),
        history=run.history,
        point=calibration.point,
        embeddings=embeddings,
    )


def _answers(
    predictor: Predictor, samples: Sequence[Sample], grids: Grids, units: Mapping[str, str]
) -> HeldOut:
    """Returns the answers of each of the model's heads."""
    settings, heads = predictor.settings, heads_of(predictor.model)
    scores = [head_scorer(head, Scan.of(settings), settings.orientations)(grids) for head in heads]
    labels = np.array([predictor.classes.index(sample.label or "") for sample in samples])
    vouchers = np.array([units[sample.id] if sample.can_vouch else "" for sample in samples])
    return HeldOut(samples, np.concatenate(scores), labels, vouchers)


def _cross_fitted(
    run: Run,
    answers: HeldOut,
    grids: Mapping[str, JoinedGrid],
    units: Mapping[str, str],
    reviewer_of: Callable[[Sequence[Sample], float], Reviewer],
    settings: Settings,
) -> pd.DataFrame:
    """Returns the scored answers, each calibrated and reviewed without its own patient."""
    names = np.array([units[sample.id] for sample in answers.samples])
    folds, tables = np.unique(names, return_inverse=True)[1] % _FOLDS, []
    for own in (folds == number for number in np.unique(folds)):
        held, others = answers.where(own), answers.where(~own)
        calibration = calibration_for(others, settings, run.classes)
        reviewer = reviewer_of(others.samples, calibration.least)
        probabilities = tempered(held.probabilities, calibration.temperature).astype(np.float32)
        flagged = reviewed(probabilities, (grids[s.id].mean() for s in held.samples), reviewer)
        extras = Tiling.of(settings), calibration.point, run.record.colour_baseline
        table = scored_table(held.samples, flagged, run.classes, units, *extras)
        table[[BEFORE + probability_column(n) for n in run.classes]] = held.probabilities.mean(0)
        tables.append(table.assign(least=calibration.least).set_index(np.flatnonzero(own)))
    return pd.concat(tables).sort_index()
