"""The JSON files that describe a run and an export."""

import json
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, computed_field

from tfbach.errors import TfbachError
from tfbach.evaluation.colour_baseline import ColourBaseline
from tfbach.evaluation.operating_point import OperatingPoint
from tfbach.files import write_text
from tfbach.formats import FORMAT_VERSION, check_format, current_description

_UNVALIDATED = (
    "The model's review flag has not been validated on enough held-out patients, so every answer "
    "is marked as unvalidated. To have only the doubtful ones marked, run `tfbach calibrate RUN "
    "DATA --out RUN2` on labelled patients who are new to the model."
)
_RANDOM = (
    "The model's review flag was calibrated on a random split. It holds for more samples of the "
    "training patients, and misses mistakes on new patients. For those, run `tfbach calibrate`."
)


class _Versioned(BaseModel):
    model_config = ConfigDict(frozen=True)

    format: int = FORMAT_VERSION

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            values = json.loads(path.read_bytes())
            version = check_format(_Versioned.model_validate(values).format, path)
            return cls.model_validate(current_description(values, version))
        except (OSError, ValueError) as error:
            raise TfbachError(
                f"{path}: is missing or damaged. Restore it from a copy, or make its folder again."
            ) from error

    def write(self, path: Path) -> None:
        write_text(path, self.model_dump_json(indent=2) + "\n")


class ReviewBasis(BaseModel):
    """What a model's review flag was validated on.

    Attributes:
        basis: Held-out "patients"; the samples of a "random" split; or "none", in which case every
            answer is marked.
        patients: How many could vouch for it. In a random split, each distinct sample counts.
        samples: How many samples they have.
    """

    model_config = ConfigDict(frozen=True)

    basis: Literal["patients", "random", "none"]
    patients: int
    samples: int

    def warnings(self) -> list[str]:
        """Returns what a user of the model's answers must know about the flag."""
        return {"patients": [], "random": [_RANDOM], "none": [_UNVALIDATED]}[self.basis]


class RunRecord(_Versioned):
    """`run.json`: what a run knows besides its settings.

    Attributes:
        command: The command that trained the model.
        classes: In the order of the model's output.
        width: Features that the encoder gives a patch.
        grid: The median rows and columns of the samples that were trained on.
        data: The cohort's fingerprint.
        samples: How many samples of each class the cohort had.
        model_sha256: The hash of `model.keras`.
        parts: The hashes of the model's other files, by name.
        calibration: What the review flag was validated on.
        versions: Of the main packages.
        seen_contents: Keys of the samples that were trained, validated or calibrated on.
        seen_patients: The patients of those samples.
        operating_point: The threshold that makes an answer positive, if one was asked for.
        colour_baseline: What the training samples' colours alone predict, for later reports.
    """

    command: str
    classes: list[str]
    width: int
    grid: tuple[int, int]
    data: str
    samples: dict[str, int]
    model_sha256: str
    parts: dict[str, str]
    calibration: ReviewBasis
    versions: dict[str, str]
    seen_contents: list[str]
    seen_patients: list[str]
    operating_point: OperatingPoint | None = None
    colour_baseline: ColourBaseline | None = None


class ModelCard(_Versioned):
    """`model_card.json`: what a client of an export needs to know. It names no patient.

    Attributes:
        classes: In the order of the probabilities.
        scale: The model's pixel size in µm, if it has one.
        width: Features that `encode` gives a patch.
        grid: The median rows and columns of the samples that were trained on.
        calibration: What the review flag was validated on.
        precision: The type of the matrix products.
        settings: The settings that the run used.
        data: What the model was trained on.
        metrics: The run's main figures, and how its split was made.
        limits: What the model is not for, and what it refuses.
        files: The hashes of its graphs, by name.
        operating_point: The threshold behind the output `positive`, if there is one.
    """

    classes: list[str]
    scale: float | None
    width: int
    grid: tuple[int, int]
    calibration: ReviewBasis
    precision: str
    settings: dict[str, Any]
    data: dict[str, Any]
    metrics: dict[str, Any]
    limits: list[str]
    files: dict[str, str] = {}
    operating_point: OperatingPoint | None = None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def calibrated(self) -> bool:
        """Whether `review` marks only the doubtful answers, and not all."""
        return self.calibration.basis != "none"
