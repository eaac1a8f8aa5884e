"""The versions of stored files, and the migrations that bring older ones up to date on loading.

Code outside this module sees the current format only, and no stored file is ever rewritten.

| Format | Differs from the next in that |
|---|---|
| 1 | It has no reviewer, no typical grid, and no `review` figures or outputs |
| 2 | Patches are 256 pixels, patience keeps the best epoch, and no patients set the review flag |
"""

from collections.abc import Mapping
from math import inf
from pathlib import Path
from typing import Any

from tfbach.errors import wrong_call

FORMAT_VERSION = 3
_BACH_PHOTO_GRID = (6, 8)

Values = dict[str, Any]


def check_format(version: Any, path: Path) -> int:
    """Returns a file's format, and refuses one that a later tfbach wrote."""
    if version not in range(1, FORMAT_VERSION + 1):
        raise wrong_call(
            f"{path}: has format {version!r}, and this tfbach reads formats up to "
            f"{FORMAT_VERSION}. Upgrade tfbach."
        )
    return version


def current_config(values: Values, version: int) -> Values:
    """Migrates `config.toml`."""
    return (
        {"patch_size": 256, "validate_every": 1, "keep": "best"} | values if version < 3 else values
    )


def current_description(values: Values, version: int) -> Values:
    """Migrates `run.json` and `model_card.json`."""
    if version < 2:
        values = {"grid": _BACH_PHOTO_GRID, "parts": {}} | values
    if version < 3:
        values = values | {"calibration": {"basis": "none", "patients": 0, "samples": 0}}
    return values


def current_metrics(values: Values) -> Values:
    """Migrates `metrics.json`, which states no format."""
    trained = (
        {"temperatures": [1.0] * len(values["kept_epochs"])} if "kept_epochs" in values else {}
    )
    return {"review": None} | trained | values


def current_reviewer(arrays: Values | None, version: int, width: int) -> Values:
    """Migrates `review.npz`, given None for a run that has none."""
    if arrays is None:  # Nothing is known of the training data, so nothing is unfamiliar.
        zeros = [0.0] * width
        arrays = {"centre": zeros, "spread": [1.0] * width, "references": [zeros], "limit": inf}
    return arrays | {"least": 0.0} if version < 3 else arrays


def current_outputs(outputs: Mapping[str, Any]) -> Values:
    """Migrates the outputs of an export's `classify`."""
    return {"review": True, "unfamiliar": False} | dict(outputs)


def was_file_seen(digest: str, seen: set[str]) -> bool:
    """Tells whether a file is among a run's digests.

    Before format 3, a slide in several files was stored as the SHA-256 of its first file, which is
    how its digest now starts.
    """
    return digest in seen or digest[:64] in seen
