"""What a run says about its calibration: a record, a sentence and `calibration.csv`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from tfbach.cohort.splits.calibration_part import patients_needed
from tfbach.evaluation.calibration import Calibration, HeldOut, tempered
from tfbach.evaluation.predictions import prediction_table
from tfbach.phrases import counted, some
from tfbach.runs.record import ReviewBasis
from tfbach.runs.run import CALIBRATION
from tfbach.tables import write_csv


def review_basis(calibration: Calibration, *, random: bool = False) -> ReviewBasis:
    """Returns the record of what the review flag rests on."""
    return ReviewBasis(
        basis="none" if not calibration.least else "random" if random else "patients",
        patients=calibration.patients,
        samples=calibration.samples,
    )


def calibration_note(
    calibration: Calibration,
    classes: Sequence[str],
    coverage: float,
    remedy: str,
    *,
    random: bool = False,
) -> str:
    """Says what the review flag rests on or, with the remedy, why it marks every answer."""
    count = counted(calibration.patients, "sample" if random else "patient")
    if calibration.least and random:
        return (
            f"The review flag is calibrated on {count} of a random split, so its coverage of "
            f"{coverage:g} holds for more samples of the same patients, and not for new patients."
        )
    if calibration.least:
        return (
            f"The review flag is calibrated for a coverage of {coverage:g} on {count} "
            f"({counted(calibration.samples, 'sample')}), each answered by a model that was "
            "neither trained nor tuned on them."
        )
    lacking = some(classes[number] for number in calibration.lacking)
    found = f"{count}, with no {lacking}" if calibration.patients and lacking else count
    return (
        f"Every answer is marked for review as unvalidated. A coverage of {coverage:g} needs "
        f"{patients_needed(coverage)} held-out {'samples' if random else 'patients'} who between "
        f"them have every class, and this run held out {found} for calibration. {remedy}"
    )


def write_calibration_answers(
    folder: Path, answers: HeldOut, calibration: Calibration, classes: Sequence[str]
) -> None:
    """Writes the held-out answers, after calibration, and which of them set the review flag."""
    vouches = (answers.vouchers != "") & bool(calibration.least)
    write_csv(_table(answers, calibration, classes, vouches=vouches), folder / CALIBRATION)


def write_validation_answers(
    folder: Path, by_fold: Mapping[int, HeldOut], calibration: Calibration, classes: Sequence[str]
) -> None:
    """Writes each fold's answers for its validation samples, after calibration."""
    if tables := [_table(each, calibration, classes, fold=n) for n, each in by_fold.items()]:
        write_csv(pd.concat(tables), folder / "validation.csv")


def _table(
    answers: HeldOut, calibration: Calibration, classes: Sequence[str], **columns: Any
) -> pd.DataFrame:
    samples, probabilities = (
        answers.samples,
        tempered(answers.probabilities, calibration.temperature),
    )
    table = prediction_table(
        [s.id for s in samples], probabilities, classes, [s.label for s in samples]
    )
    table = table.assign(patient=[sample.patient or "" for sample in samples], **columns)
    point = calibration.point
    return table.assign(positive=point.calls(probabilities, classes)) if point else table
