"""The contents of `metrics.json`."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from tfbach.errors import TfbachError
from tfbach.evaluation.class_means import mean_interval, mean_standard_error
from tfbach.evaluation.confidence import calibration_figures, review_figures
from tfbach.evaluation.contrasts import carcinoma_classes
from tfbach.evaluation.operating_point import OperatingPoint
from tfbach.evaluation.predictions import probability_column
from tfbach.evaluation.scorer import (
    CARCINOMA,
    MEANS,
    OPERATING_POINT,
    OVERALL,
    Scorer,
    class_subject,
)
from tfbach.evaluation.severity import by_patient, is_ordered, severities
from tfbach.evaluation.uncertainty import by_fold, interval, resampled, standard_errors
from tfbach.phrases import counted, some

# A figure that rests on fewer units than this is shown with its counts.
FEW_UNITS = 20
_COLUMNS = ["id", "label", "prediction", "patient", "unit", "site", "fold", "repeat"]


def accuracy_scores(labels: Sequence[str], predictions: Sequence[str]) -> dict[str, Any]:
    """Returns `accuracy` and `balanced_accuracy`, the mean over the classes among `labels`."""
    truth = np.asarray(labels, dtype=object)
    correct = pd.Series(truth == np.asarray(predictions, dtype=object), dtype=float)
    return {
        "accuracy": _number(correct.mean()),
        "balanced_accuracy": _number(correct.groupby(truth).mean().mean()),
    }


def confusion_counts(scored: pd.DataFrame, classes: Sequence[str]) -> np.ndarray:
    """Counts rows by label (down) and prediction (across), in the order of `classes`."""
    index = pd.Index(classes)
    counts = np.zeros((len(classes), len(classes)), dtype=int)
    np.add.at(counts, tuple(index.get_indexer(scored[c]) for c in ("label", "prediction")), 1)
    return counts


def compute_metrics(
    scored: pd.DataFrame,
    classes: Sequence[str],
    *,
    seed: int = 0,
    ranks: Mapping[str, int] | None = None,
    point: OperatingPoint | None = None,
) -> dict[str, Any]:
    """Scores predictions, pooled over folds and repeats. docs/run-files.md lists the keys.

    Args:
        scored: A prediction table with labels, and with the columns `patient` and `site` ("" if
            unknown), `unit` (what is resampled), `fold`, `repeat` and, optionally,
            `by_patch_count`, `by_colour` and those of `review_figures`. A sample has
            one row for each repeat. It may be empty.
        classes: The model's classes, in its order.
        seed: Seed of the resampling.
        ranks: The severity of each class. By default, as their names suggest.
        point: An operating point, whose answers are in the column `positive`.

    Returns:
        Plain JSON values, with None for a figure that is undefined.
    """
    if scored.empty:
        scored = pd.DataFrame(columns=[*_COLUMNS, "positive", *map(probability_column, classes)])
    if unknown := set(scored["label"]) - set(classes):
        raise TfbachError(
            f"Labels that the model does not know cannot be scored: {sorted(unknown, key=str)}. "
            f"Its classes are {list(classes)}. Rename or drop the others with label_map."
        )
    sites = scored.groupby("site") if scored["site"].ne("").any() else ()
    ranks = ranks or severities(classes)
    order = sorted(ranks, key=ranks.__getitem__) if is_ordered(ranks) else []
    figures = partial(_with_uncertainty, classes=classes, seed=seed, order=order, point=point)
    return figures(scored) | {
        "without_patient": _samples(scored[scored["patient"] == ""]),
        "folds": scored["fold"].nunique(),
        "repeats": scored["repeat"].nunique(),
        "confusion": confusion_counts(scored, classes).tolist(),
        "by_fold": _by_fold(scored),
        "by_site": {site: figures(rows) for site, rows in sites},
        "by_patient": _by_patient(scored, figures),
        "patient_answers": _patient_answers(scored, ranks, figures),
        "by_patch_count": _baseline(scored, "by_patch_count"),
        "by_colour": _baseline(scored, "by_colour"),
        "calibration": calibration_figures(scored, classes) if len(scored) else None,
        "review": review_figures(scored, classes) if "least" in scored else None,
    }


def _by_fold(scored: pd.DataFrame) -> list[dict[str, Any]]:
    folds, classes = [], scored["label"].nunique()
    for fold, rows in scored.groupby("fold"):
        scores = accuracy_scores(rows["label"], rows["prediction"])
        if rows["label"].nunique() < classes:
            scores["balanced_accuracy"] = None
        folds.append({"fold": int(fold), "n": _samples(rows)} | scores)
    return folds


def _by_patient(scored: pd.DataFrame, figures: Callable) -> dict[str, Any] | None:
    if scored["patient"].eq("").all() and scored["unit"].nunique() == _samples(scored):
        return None
    rows_of_unit = scored.groupby("unit")["id"].transform("size").to_numpy()
    return figures(scored, row_weights=1 / rows_of_unit)


def _patient_answers(
    scored: pd.DataFrame, ranks: Mapping[str, int], figures: Callable
) -> dict[str, Any] | None:
    """Scores one answer for each known patient, if any of them has several samples."""
    known = scored[scored["patient"] != ""]
    if known["patient"].nunique() == _samples(known):
        return None
    return figures(by_patient(known, ranks).assign(fold=1))


def _baseline(scored: pd.DataFrame, column: str) -> dict[str, Any] | None:
    if column not in scored:
        return None
    rows = scored.dropna(subset=column)
    return {"n": _samples(rows)} | accuracy_scores(rows["label"], rows[column])


def _with_uncertainty(
    scored: pd.DataFrame,
    classes: Sequence[str],
    seed: int,
    order: Sequence[str],
    point: OperatingPoint | None,
    row_weights: np.ndarray | None = None,
) -> dict[str, Any]:
    scorer = Scorer(scored, classes, order, point.classes if point else ())
    base = np.ones((len(scored), 1)) if row_weights is None else row_weights[:, None]

    def measure(weights: np.ndarray) -> dict[tuple[str, str], np.ndarray]:
        return scorer.figures(weights * base)

    figures = scorer.figures(base)
    draws, errors, of_means = figures, {}, {}
    if len(scored):
        repeats = scored["repeat"].to_numpy()
        draws = resampled(measure, scorer.units, repeats, seed)
        in_folds, fold_repeats = by_fold(measure, scored["fold"].to_numpy(), repeats)
        errors = standard_errors(in_folds, fold_repeats)
        for name in MEANS:
            if not (keys := scorer.averaged(name)) or scorer.support((OVERALL, name)) < 2:
                continue
            values = np.array([figures[key][0] for key in keys])
            of_means[OVERALL, name] = mean_interval(
                values=values,
                draws=np.array([draws[key] for key in keys]),
                units=np.array([scorer.support(key) for key in keys]),
                fixed=np.array([scorer.is_fixed(key) for key in keys]),
                # A sensitivity can be anything, whereas the classes' AUCs lie close together.
                prior=(values.sum() + 0.5) / (len(values) + 1) if name == "auc" else 0.5,
                seed=seed,
            )
            of_classes = pd.DataFrame({key[0]: in_folds[key] for key in keys})
            errors[OVERALL, name] = mean_standard_error(of_classes, fold_repeats)

        if len(classes) == 2 and (both := of_means.get((OVERALL, "auc"))):  # They are one AUC.
            of_means |= {(class_subject(name), "auc"): both for name in classes}

    def block(subject: str, labels: Sequence[str]) -> dict[str, Any]:
        keys = {key[1]: key for key in figures if key[0] == subject}
        rows = scored[scored["label"].isin(labels)]
        return {
            "n": _samples(rows),
            "patients": len(set(rows["patient"]) - {""}),
            "units": rows["unit"].nunique(),
            **{name: _number(figures[key][0]) for name, key in keys.items()},
            "intervals": {
                name: of_means.get(key)
                or interval(draws[key], scorer.support(key), -("kappa" in name))
                for name, key in keys.items()
            },
            "standard_errors": {name: _number(errors.get(key)) for name, key in keys.items()},
        }

    carcinomas = carcinoma_classes(classes)
    per_class = {name: block(class_subject(name), [name]) for name in classes}
    return block(OVERALL, classes) | {
        "few_samples": _few_samples(per_class),
        "per_class": per_class,
        "carcinoma": {"classes": carcinomas} | block(CARCINOMA, carcinomas) if carcinomas else None,
        "operating_point": point and point.model_dump() | block(OPERATING_POINT, point.classes),
    }


def _few_samples(per_class: dict[str, dict[str, Any]]) -> str | None:
    """Returns a sentence with the counts of the classes that have few units, smallest first."""

    def counts(name: str) -> str:
        n, patients, units = (per_class[name][key] for key in ("n", "patients", "units"))
        if patients >= units:
            return f"{name} ({counted(n, 'sample')} of {counted(patients, 'patient')})"
        groups = f" in {counted(units, 'group')}" if units < n else ""
        known = f", {counted(patients, 'known patient')}" if patients else ""
        return f"{name} ({counted(n, 'sample')}{groups}{known})"

    few = [name for name, block in per_class.items() if 0 < block["units"] < FEW_UNITS]
    few.sort(key=lambda name: per_class[name]["units"])
    return (
        f"Balanced accuracy and AUC rest on few cases of {some(map(counts, few))}." if few else None
    )


def _samples(rows: pd.DataFrame) -> int:
    return rows["id"].nunique()


def _number(value: float | None) -> float | None:
    # Sums of fractional weights can pass 1 by a rounding error.
    return None if value is None or np.isnan(value) else min(float(value), 1.0)
