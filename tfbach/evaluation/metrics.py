"""The contents of `metrics.json`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from tfbach.errors import TfbachError
from tfbach.evaluation.confidence import calibration_figures, review_figures
from tfbach.evaluation.contrasts import carcinoma_classes
from tfbach.evaluation.predictions import probability_column
from tfbach.evaluation.scorer import CARCINOMA, OVERALL, Scorer, class_subject
from tfbach.evaluation.uncertainty import interval, resampled, standard_errors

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
    scored: pd.DataFrame, classes: Sequence[str], *, seed: int = 0
) -> dict[str, Any]:
    """Scores predictions, pooled over folds and repeats. docs/evaluation.md lists the keys.

    Args:
        scored: A prediction table with labels, and with the columns `patient` and `site` ("" if
            unknown), `unit` (what is resampled), `fold`, `repeat` and, optionally,
            `by_patch_count` and those of `review_figures`. A sample has
            one row for each repeat. It may be empty.
        classes: The model's classes, in its order.
        seed: Seed of the resampling.

    Returns:
        Plain JSON values, with None for a figure that is undefined.
    """
    if scored.empty:
        scored = pd.DataFrame(columns=[*_COLUMNS, *map(probability_column, classes)])
    if unknown := set(scored["label"]) - set(classes):
        raise TfbachError(
            f"Labels that the model does not know cannot be scored: {sorted(unknown, key=str)}. "
            f"Its classes are {list(classes)}. Rename or drop the others with label_map."
        )
    sites = scored.groupby("site") if scored["site"].ne("").any() else ()
    return _with_uncertainty(scored, classes, seed) | {
        "patients": len(set(scored["patient"]) - {""}),
        "without_patient": _samples(scored[scored["patient"] == ""]),
        "folds": scored["fold"].nunique(),
        "repeats": scored["repeat"].nunique(),
        "confusion": confusion_counts(scored, classes).tolist(),
        "by_fold": [
            {"fold": int(fold), "n": _samples(rows)}
            | accuracy_scores(rows["label"], rows["prediction"])
            for fold, rows in scored.groupby("fold")
        ],
        "by_site": {site: _with_uncertainty(rows, classes, seed) for site, rows in sites},
        "by_patient": _by_patient(scored, classes, seed),
        "by_patch_count": _by_patch_count(scored),
        "calibration": calibration_figures(scored, classes) if len(scored) else None,
        "review": review_figures(scored, classes) if "least" in scored else None,
    }


def _by_patient(scored: pd.DataFrame, classes: Sequence[str], seed: int) -> dict[str, Any] | None:
    if scored["patient"].eq("").all() and scored["unit"].nunique() == _samples(scored):
        return None
    rows_of_unit = scored.groupby("unit")["id"].transform("size").to_numpy()
    return _with_uncertainty(scored, classes, seed, 1 / rows_of_unit)


def _by_patch_count(scored: pd.DataFrame) -> dict[str, Any] | None:
    if "by_patch_count" not in scored:
        return None
    rows = scored.dropna(subset="by_patch_count")
    return {"n": _samples(rows)} | accuracy_scores(rows["label"], rows["by_patch_count"])


def _with_uncertainty(
    scored: pd.DataFrame, classes: Sequence[str], seed: int, row_weights: np.ndarray | None = None
) -> dict[str, Any]:
    scorer = Scorer(scored, classes)
    base = np.ones((len(scored), 1)) if row_weights is None else row_weights[:, None]

    def measure(weights: np.ndarray) -> dict[tuple[str, str], np.ndarray]:
        return scorer.figures(weights * base)

    figures = scorer.figures(base)
    draws, errors = figures, {}
    if len(scored):
        repeats = scored["repeat"].to_numpy()
        draws = resampled(measure, scorer.units, repeats, seed)
        errors = standard_errors(measure, scored["fold"].to_numpy(), repeats)

    def block(subject: str, labels: Sequence[str]) -> dict[str, Any]:
        keys = {key[1]: key for key in figures if key[0] == subject}
        return {
            "n": _samples(scored[scored["label"].isin(labels)]),
            **{name: _number(figures[key][0]) for name, key in keys.items()},
            "intervals": {name: interval(draws[k], scorer.support(k)) for name, k in keys.items()},
            "standard_errors": {name: _number(errors.get(key)) for name, key in keys.items()},
        }

    carcinomas = carcinoma_classes(classes)
    return block(OVERALL, classes) | {
        "units": scored["unit"].nunique(),
        "per_class": {name: block(class_subject(name), [name]) for name in classes},
        "carcinoma": {"classes": carcinomas} | block(CARCINOMA, carcinomas) if carcinomas else None,
    }


def _samples(rows: pd.DataFrame) -> int:
    return rows["id"].nunique()


def _number(value: float | None) -> float | None:
    # Sums of fractional weights can pass 1 by a rounding error.
    return None if value is None or np.isnan(value) else min(float(value), 1.0)
