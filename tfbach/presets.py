"""Named sets of settings. A call takes from a preset only the settings that it uses."""

from typing import Any

from tfbach.errors import wrong_call

PRESETS: dict[str, dict[str, Any]] = {
    "paper": {"split": "random", "folds": 10, "refit": True, "max_patches": 6000},
    "quick": {
        "encoder": "dino-small",
        "downsamples": "2,4,8",
        "head": "linear",
        "penalty": 0.03,
        "refit": True,
    },
    "accurate": {
        "encoder": "dino-small",
        "downsamples": "whole",
        "encoder_size": 320,
        "orientations": 4,
        "head": "linear",
        "fine_tune": True,
        "encoder_learning_rate": 4e-5,
        "token_share": 0.5,
        "refit": True,
    },
    "pathology": {
        "encoder": "midnight",
        "downsamples": "whole",
        "head": "linear",
        "penalty": 0.03,
        "refit": True,
    },
}


def preset_values(name: str | None) -> dict[str, Any]:
    """Returns the settings of a preset, or none for None."""
    if name is not None and str(name) not in PRESETS:
        raise wrong_call(f"Unknown preset {name!r}. Choose from: {', '.join(PRESETS)}.")
    return PRESETS[name] if name else {}
