"""Predictions from paths and arrays, wherever the model runs."""

import os
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import keras
import numpy as np

from tfbach.cohort.cohort import Cohort
from tfbach.cohort.reading import read_inputs
from tfbach.cohort.sample import Sample
from tfbach.cohort.wording import counted, some
from tfbach.config import Settings, resolve
from tfbach.errors import Problem, wrong_call
from tfbach.evaluation.predictions import prediction_table
from tfbach.extraction.engine import Engine, keras_engine
from tfbach.extraction.extract import extract
from tfbach.extraction.patches import image_patches
from tfbach.imaging.images import to_rgb
from tfbach.imaging.shapes import PATCH, zoom
from tfbach.inference.classifier import Classifier, head_classifier
from tfbach.inference.predictions import Predictions
from tfbach.models.graph import encoder_of, head_of
from tfbach.models.scan import Scan
from tfbach.models.time_distributed import CHUNK
from tfbach.runs.model_file import load_run_model
from tfbach.runs.run import Run

Input = str | os.PathLike | np.ndarray


class Scores(NamedTuple):
    """The samples that could be read, a row of probabilities for each, and the others' problems."""

    samples: list[Sample]
    probabilities: np.ndarray
    problems: list[Problem]


@dataclass(frozen=True)
class Predictor:
    """A trained model, ready to predict.

    Attributes:
        classes: In the order of the probabilities.
        scale: The model's pixel size in µm, if its training data had one.
        model: The whole Keras graph, when the model came from a run.
    """

    classes: list[str]
    scale: float | None
    engine: Engine = field(repr=False)
    classify: Classifier = field(repr=False)
    model: keras.Model | None = field(default=None, repr=False)

    def predict(self, inputs: Input | Iterable[Input], **options: Any) -> Predictions:
        """Classifies files, folders, manifests and annotated slides, or arrays of pixels.

        Args:
            inputs: One path or several; or one image, as `(height, width[, channels])`, or several.
            **options: Settings, of which `mpp` matters here.
        """
        single = isinstance(inputs, str) or not isinstance(inputs, Iterable)
        single = single or getattr(inputs, "ndim", 0) in (2, 3)
        listed: list[Any] = [inputs] if single else list(inputs)  # type: ignore[arg-type]
        paths = [isinstance(each, str | os.PathLike) for each in listed]
        if not listed or any(paths) != all(paths):
            raise wrong_call("Expected one or more paths, or one or more arrays, but not both.")
        settings = resolve(**options)
        if all(paths):
            return self._predict_files(read_inputs(listed, settings))
        names = [f"array {number}" for number in range(len(listed))]
        table = prediction_table(names, self.probabilities(listed, settings.mpp), self.classes)
        return Predictions(table, notes=tuple(self.scale_notes(dict.fromkeys(names, settings.mpp))))

    def _predict_files(self, cohort: Cohort) -> Predictions:
        samples, probabilities, problems = self.score(cohort.samples)
        table = prediction_table([sample.id for sample in samples], probabilities, self.classes)
        failed = cohort.failures() + problems
        notes = cohort.notes() + self.scale_notes({s.id: s.mpp for s in samples})
        return Predictions(table, tuple(failed), tuple(notes))

    def score(self, samples: Sequence[Sample]) -> Scores:
        """Encodes and classifies samples. Features are cached if the engine can be identified."""
        with nullcontext() if self.engine.key else tempfile.TemporaryDirectory() as folder:
            place = Path(folder) if folder else None
            good, problems = extract(samples, self.scale, self.engine, place)
            probabilities = self.classify([grid for _, grid in good])
        return Scores([sample for sample, _ in good], probabilities, problems)

    def scale_notes(self, pixel_sizes: dict[str, float | None]) -> list[str]:
        """Says what was assumed for inputs, given by name, that could not be brought to scale."""
        if self.scale is None and pixel_sizes:
            return [
                "The model was trained on images with no pixel size, so nothing was resampled. "
                "Inputs must have the magnification of those images."
            ]
        unknown = [name for name, mpp in pixel_sizes.items() if mpp is None]
        if not unknown:
            return []
        return [
            f"{counted(len(unknown), 'image')} with no pixel size ({some(unknown)}): taken to be "
            f"at the model's scale of {self.scale:g} µm/px. If that is wrong, give --mpp."
        ]

    def probabilities(self, images: Sequence[np.ndarray], mpp: float | None = None) -> np.ndarray:
        """Returns a row of probabilities for each array of pixels."""
        grids = []
        for number, image in enumerate(images):
            patches = image_patches(to_rgb(image), zoom(mpp, self.scale), f"array {number}")
            flat = patches.reshape(-1, PATCH, PATCH, 3)
            chunks = [self.engine.encode(flat[n : n + CHUNK]) for n in range(0, len(flat), CHUNK)]
            shape = (patches.shape[0], patches.shape[1], self.engine.width)
            grids.append(_InMemory(np.concatenate(chunks), shape))
        return self.classify(grids)


def model_predictor(model: keras.Model, classes: list[str], settings: Settings) -> Predictor:
    """Returns the predictor of a whole graph, given the settings that it was trained with."""
    engine = keras_engine(encoder_of(model), settings.precision)
    classify = head_classifier(head_of(model), Scan.of(settings))
    return Predictor(classes, settings.scale, engine, classify, model)


def run_predictor(run: Run, precision: str) -> Predictor:
    """Loads a run's model."""
    settings = run.settings.replace(precision=precision)
    return model_predictor(load_run_model(run, precision), run.classes, settings)


@dataclass(frozen=True)
class _InMemory:
    features: np.ndarray
    shape: tuple[int, int, int]

    def __len__(self) -> int:
        return len(self.features)

    def read(self, indices: np.ndarray | None = None) -> np.ndarray:
        return self.features if indices is None else self.features[indices]
