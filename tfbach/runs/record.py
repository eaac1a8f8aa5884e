"""The JSON files that describe a run and an export."""

from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from tfbach.config import FORMAT_VERSION, check_format
from tfbach.errors import TfbachError
from tfbach.files import write_text

# Fields with a default are those that format 1 lacks.
_BACH_PHOTO = (6, 8)


class _Versioned(BaseModel):
    model_config = ConfigDict(frozen=True)

    format: int = FORMAT_VERSION

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            text = path.read_bytes()
            check_format(_Versioned.model_validate_json(text).format, path)
            return cls.model_validate_json(text)
        except (OSError, ValidationError) as error:
            raise TfbachError(
                f"{path}: is missing or damaged. Restore it from a copy, or make its folder again."
            ) from error

    def write(self, path: Path) -> None:
        write_text(path, self.model_dump_json(indent=2) + "\n")


class RunRecord(_Versioned):
    """`run.json`: what a run knows besides its settings.

    Attributes:
        command: The command that made it.
        classes: In the order of the model's output.
        width: Features that the encoder gives a patch.
        grid: The median rows and columns of the samples that were trained on.
        data: The cohort's fingerprint.
        samples: How many samples of each class the cohort had.
        model_sha256: The hash of `model.keras`.
        parts: The hashes of the model's other files, by name.
        versions: Of the main packages.
        seen_contents: Keys of the samples that were trained or validated on.
        seen_patients: Their patients.
    """

    command: str
    classes: list[str]
    width: int
    grid: tuple[int, int] = _BACH_PHOTO
    data: str
    samples: dict[str, int]
    model_sha256: str
    parts: dict[str, str] = {}
    versions: dict[str, str]
    seen_contents: list[str]
    seen_patients: list[str]


class ModelCard(_Versioned):
    """`model_card.json`: what a client of an export needs to know. It names no patient.

    Attributes:
        classes: In the order of the probabilities.
        scale: The model's pixel size in µm, if it has one.
        width: Features that `encode` gives a patch.
        grid: The median rows and columns of the samples that were trained on.
        calibrated: Whether `review` marks only the doubtful answers, and not all.
        precision: The type of the matrix products.
        settings: Those of the run.
        data: What the model was trained on.
        metrics: The run's main figures, and how its split was made.
        limits: What the model is not for, and what it refuses.
        files: The hashes of its graphs, by name.
    """

    classes: list[str]
    scale: float | None
    width: int
    grid: tuple[int, int] = _BACH_PHOTO
    calibrated: bool = False
    precision: str
    settings: dict[str, Any]
    data: dict[str, Any]
    metrics: dict[str, Any]
    limits: list[str]
    files: dict[str, str] = {}
