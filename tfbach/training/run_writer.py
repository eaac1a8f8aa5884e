"""Writes the files of a trained run."""

from collections import Counter
from collections.abc import Sequence
from importlib.metadata import version
from math import isnan
from platform import python_version
from statistics import fmean, median_high

import keras
import pandas as pd

from tfbach import progress
from tfbach.config import config_text
from tfbach.evaluation.calibration import Calibration, HeldOut
from tfbach.evaluation.colour_baseline import ColourBaseline
from tfbach.evaluation.embeddings import Embeddings
from tfbach.extraction.encoding import Encoding
from tfbach.files import write_text
from tfbach.imaging.grids import Tiling, cell_tiling
from tfbach.models.encoders.encoder import join_encoders, members_of
from tfbach.models.graph import assemble, on_own_features
from tfbach.models.heads.architectures import apply_temperature
from tfbach.runs.calibration_files import (
    calibration_note,
    review_basis,
    write_calibration_answers,
    write_validation_answers,
)
from tfbach.runs.model_file import save_model, save_parts
from tfbach.runs.record import RunRecord
from tfbach.runs.results import write_results
from tfbach.runs.run import CONFIG, PATCH_REVIEWER, RECORD, REVIEWER
from tfbach.runs.used_settings import used_settings
from tfbach.tables import write_csv
from tfbach.training.encoded_cohort import EncodedCohort, encode_trained
from tfbach.training.folds import is_refitted
from tfbach.training.linear import MOST_ITERATIONS
from tfbach.training.plan import Plan
from tfbach.training.reviewers import fit_patch_reviewer, fit_reviewer
from tfbach.training.scoring import FoldResult

_PACKAGES = ("tfbach", "tensorflow", "keras", "numpy")
_CALIBRATE = "run `tfbach calibrate RUN DATA --out RUN2` on other labelled patients."


def write_model(results: Sequence[FoldResult], calibration: Calibration) -> None:
    """Writes the calibrated graph, its reviewer, `run.json` and `config.toml`."""
    folds = [result.fold for result in results if result.fold.repeat == 1]
    encoded, heads = _on_one_encoder([result for result in results if result.head])
    plan, encoding, settings = encoded.plan, encoded.encoding, encoded.plan.settings
    for head in heads:
        apply_temperature(head, calibration.temperature)
    seen = {s.id: s for f in folds for s in f.train + f.validation + f.calibration}.values()
    trained = {sample.id: sample for fold in folds for sample in fold.train + fold.validation}
    rows, cols = zip(*(sample.grid(cell_tiling(settings)).shape for sample in seen), strict=True)
    reviewers = {REVIEWER: fit_reviewer(encoded, folds, calibration.least)}
    if settings.whole_slides:
        reviewers[PATCH_REVIEWER] = fit_patch_reviewer(encoded, folds, heads[0], calibration.least)
    with progress.task("Writing the model", 0):
        RunRecord(
            command=plan.command,
            classes=plan.classes,
            width=encoding.width // len(settings.factors),
            grid=(median_high(rows), median_high(cols)),
            data=plan.cohort.fingerprint(),
            samples=Counter(sample.label or "" for sample in plan.used_samples()),
            model_sha256=save_model(assemble(encoding.encoder, heads), plan.out),
            parts=save_parts(reviewers, encoding.quantized, plan.out),
            calibration=review_basis(calibration, random=settings.split == "random"),
            versions={"python": python_version()} | {name: version(name) for name in _PACKAGES},
            seen_contents=sorted({member.content for sample in seen for member in sample.members}),
            seen_patients=sorted({sample.patient for sample in seen if sample.patient}),
            operating_point=calibration.point,
            colour_baseline=ColourBaseline.fit(list(trained.values()), Tiling.of(settings)),
        ).write(plan.out / RECORD)
    write_text(plan.out / CONFIG, config_text(used_settings(plan.command, settings)))


def _on_one_encoder(results: Sequence[FoldResult]) -> tuple[EncodedCohort, list[keras.Model]]:
    """Returns the folds' heads and their features. Fine-tuned encoders are joined into one."""
    encoded, heads = results[0].encoded, [result.head for result in results]
    if all(result.encoded is encoded for result in results):
        return encoded, heads
    settings = encoded.plan.settings
    members = [each for result in results for each in members_of(result.encoded.encoding.encoder)]
    joined = Encoding(settings, join_encoders(members, settings))
    return encode_trained(encoded.plan, joined, ()), on_own_features(heads, len(settings.factors))


def write_tables(
    plan: Plan,
    results: Sequence[FoldResult],
    held_out: HeldOut,
    calibration: Calibration,
    scored: pd.DataFrame,
    notes: Sequence[str],
) -> None:
    """Writes the split, the curves, the answers, the metrics and the report."""
    settings, fits = plan.settings, [result.fit for result in results]
    write_csv(plan.split.table(), plan.out / "splits.csv")
    history = pd.concat([each.fit.history.assign(fold=each.fold.index) for each in results])
    history.insert(0, "fold", history.pop("fold"))
    write_csv(history, plan.out / "history.csv")
    write_calibration_answers(plan.out, held_out, calibration, plan.classes)
    validated = {each.fold.index: each.validation for each in results if each.validation}
    write_validation_answers(plan.out, validated, calibration, plan.classes)
    remedy, random = _remedy(plan), settings.split == "random"
    notes = [
        *notes,
        calibration_note(calibration, plan.classes, settings.coverage, remedy, random=random),
        *([calibration.point.note()] if calibration.point else []),
    ]
    if not held_out.samples:
        notes.append("No samples were held out for calibration, so the probabilities are unscaled.")
    if not all(fit.converged for fit in fits):
        notes.append(
            f"The linear head did not converge in {MOST_ITERATIONS:,} iterations, so its weights "
            f"are not the solution. Train again with a --penalty above {settings.penalty:g}."
        )
    accuracies = [fit.history["val_accuracy"][fit.epoch - 1] for fit in fits if fit.epoch]
    accuracies = [each for each in accuracies if not isnan(each)]
    facts = {
        "data": plan.cohort.name,
        "split": plan.split.description(refitted=is_refitted(settings)),
        "split_kind": plan.split.kind,
        "kept_epochs": [fit.epoch for fit in fits],
        "temperatures": [calibration.temperature] * len(fits),
        "validation_accuracy": fmean(accuracies) if accuracies else None,
        "training_seconds": sum(fit.seconds for fit in fits),
        "notes": [*notes, *plan.cohort.notes()],
    }
    used = used_settings(plan.command, settings)
    with progress.task("Writing the report", 0):
        embeddings = Embeddings.of(plan.used_samples(), plan.split.units, results[0].encoded.means)
        write_results(
            *(plan.out, scored, plan.classes, plan.cohort.samples, used, facts),
            history=history,
            point=calibration.point,
            embeddings=embeddings,
        )


def _remedy(plan: Plan) -> str:
    """Says how this run could get a validated review flag."""
    samples = [s for fold in plan.split.folds for s in fold.train + fold.validation]
    if plan.settings.split != "random" and 2 * sum(s.can_vouch for s in samples) < len(samples):
        return (
            "Name the training samples' patients in a patient column or with --patient-pattern, "
            f"or {_CALIBRATE}"
        )
    if len(plan.split.folds) == 1 and not plan.refits_cheaply:
        return f"Use `crossval`, which calibrates out of fold, or {_CALIBRATE}"
    return f"Add patients, lower --coverage, or {_CALIBRATE}"
