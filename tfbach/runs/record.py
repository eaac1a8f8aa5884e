"""The JSON files that describe a run and an export."""

from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from tfbach.config import FORMAT_VERSION
from tfbach.errors import TfbachError
from tfbach.files import write_text


class _Versioned(BaseModel):
    model_config = ConfigDict(frozen=True)

    format: int = FORMAT_VERSION

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            text = path.read_bytes()
            if (version := _Versioned.model_validate_json(text).format) != FORMAT_VERSION:
                raise TfbachError(
                    f"{path}: has format {version}, and this tfbach reads format "
                    f"{FORMAT_VERSION}. Upgrade tfbach."
                )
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
        width: Features for each patch.
        data: The cohort's fingerprint.
        samples: How many samples of each class the cohort had.
        model_sha256: The hash of `model.keras`.
        versions: Of the main packages.
        seen_contents: Keys of the samples that were trained or validated on.
        seen_patients: Their patients.
    """

    command: str
    classes: list[str]
    width: int
    data: str
    samples: dict[str, int]
    model_sha256: str
    versions: dict[str, str]
    seen_contents: list[str]
    seen_patients: list[str]


class ModelCard(_Versioned):
    """`model_card.json`: what a client of an export needs to know. It names no patient.

    Attributes:
        classes: In the order of the probabilities.
        scale: The model's pixel size in µm, if it has one.
        width: Features for each patch.
        precision: The type of the matrix products.
        settings: Those of the run.
        data: What the model was trained on.
        metrics: The run's main figures, and how its split was made.
        limits: What the model is not for, and what it refuses.
    """

    classes: list[str]
    scale: float | None
    width: int
    precision: str
    settings: dict[str, Any]
    data: dict[str, Any]
    metrics: dict[str, Any]
    limits: list[str]
