"""The settings that had an effect on a run, which are all that its files and reports state."""

from typing import Any

from tfbach.config import Settings
from tfbach.models.heads.catalogue import unused_by
from tfbach.setting_groups import OF_PIXELS, keywords_of


def used_settings(command: str, settings: Settings) -> dict[str, Any]:
    """Returns the settings that a command and its head use, less those with no value."""
    used = {"head", *keywords_of(command)} - unused_by(settings.head, fine_tune=settings.fine_tune)
    used -= OF_PIXELS if settings.feature_width else set()
    idle = {
        "whole_slides": not settings.whole_slides,
        "per_patient": not settings.per_patient,
        "normal_samples": settings.normal == "none",
        "validate_every": not settings.patience,
        "robustness": not settings.robustness,
        "tokens": settings.tokens == "declared",
        "scan": settings.shuffle_patches,
        "folds": settings.group == "site",
        "fine_tune": not settings.fine_tune,
        "label_map": not settings.label_map,
    }
    values = settings.model_dump(include=used, exclude_none=True)
    return {name: value for name, value in values.items() if not idle.get(name)}
