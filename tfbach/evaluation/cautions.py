"""The findings that a reader must not miss, for a run's summary and its report alike."""

from collections.abc import Mapping
from typing import Any

from tfbach.phrases import counted

_FEW_PATIENTS = 20
_COLOUR_MARGIN = 0.05


def cautions(metrics: Mapping[str, Any]) -> dict[str, str]:
    """Returns a sentence for each of `chance`, `colour`, `point` and `noisy` that applies."""
    found: dict[str, str] = {}
    if not metrics["n"]:
        return found
    present = sum(bool(each["n"]) for each in metrics["per_class"].values())
    bounds = metrics["intervals"].get("balanced_accuracy")
    if present > 1 and bounds and bounds[0] <= 1 / present:
        found["chance"] = (
            f"This test does not show that the model beats chance, which is {1 / present:.2f} in "
            "balanced accuracy."
        )
    colour = metrics.get("by_colour") or {}
    score = colour.get("balanced_accuracy")
    if score is not None and score >= metrics["balanced_accuracy"] - _COLOUR_MARGIN:
        found["colour"] = (
            f"Colour alone scores about as well as the model, or better ({score:.3f}). These "
            "figures do not show that the model has learned more than the stain."
        )
    point = metrics.get("operating_point")
    if point and (reached := point[point["aim"]]) is not None and reached < point["stated"]:
        found["point"] = (
            f"On the test samples, the {point['aim']} of {reached:.3f} falls short of the stated "
            f"{point['stated']}."
        )
    is_holdout = metrics.get("folds") == 1 and metrics.get("split_kind") == "patients"
    if is_holdout and (patients := metrics["patients"]) < _FEW_PATIENTS:
        found["noisy"] = (
            f"The test part has {counted(patients, 'patient')}. `tfbach crossval` tests every "
            "patient, and gives a steadier figure."
        )
    return found
