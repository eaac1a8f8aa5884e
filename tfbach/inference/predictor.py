"""Predictions from paths and arrays, wherever the model runs."""

import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, Unpack

import keras
import numpy as np

from tfbach.cache_lock import cache_in_use
from tfbach.cohort.kinds.image import ArraySample
from tfbach.cohort.reading.listing import is_manifest
from tfbach.cohort.reading.reader import read_inputs
from tfbach.cohort.sample import Sample
from tfbach.config import Settings, lists_settings, sources_of
from tfbach.errors import Problem, refuse, wrong_call
from tfbach.evaluation.operating_point import OperatingPoint
from tfbach.evaluation.predictions import prediction_table
from tfbach.extraction.cache import features_folder
from tfbach.extraction.encoding import Encoding, source_of
from tfbach.extraction.engines.catalogue import runtime_named
from tfbach.extraction.engines.engine import Engine, file_engine
from tfbach.extraction.extract import extract, extract_in_memory
from tfbach.extraction.grids import JoinedGrid
from tfbach.extraction.views import View
from tfbach.imaging.grids import tilings_of
from tfbach.inference.classifier import Classifier, Classify, export_classifier, head_classifier
from tfbach.inference.explanations import ExplanationRequest, classes_named, write_explanations
from tfbach.inference.predictions import Predictions
from tfbach.models.graph import encoder_of, head_of, is_whole_graph
from tfbach.models.hardware import resolve_precision
from tfbach.models.preprocessing.scan import Scan
from tfbach.models.review import Reviewer
from tfbach.phrases import counted, some
from tfbach.runs.folder import check_free
from tfbach.runs.model_file import load_reviewer, load_run_model, quantized_files
from tfbach.runs.record import ModelCard, RunRecord
from tfbach.runs.results import ranks_of
from tfbach.runs.run import Run
from tfbach.runs.seen_samples import seen_ids
from tfbach.setting_groups import InputSettings

Input = str | os.PathLike | np.ndarray


@dataclass(frozen=True)
class Predictor:
    """A trained model, ready to predict.

    Attributes:
        classes: The classes, in the order of the probabilities.
        settings: The settings that the model was trained with.
        warnings: What a user of the answers must know about the review flag.
        model: The whole Keras graph, if the model came from a run and not from an export.
        reviewer: What sets the review flag, if the model came from a run.
        record: That run's record, which names the files and patients that the model has seen.
        point: The operating point, which adds the column `positive`.
    """

    classes: list[str]
    settings: Settings = field(repr=False)
    views: list[View] = field(repr=False)
    classify: Classifier = field(repr=False)
    warnings: Sequence[str] = field(default=(), repr=False)
    model: keras.Model | None = field(default=None, repr=False)
    reviewer: Reviewer | None = field(default=None, repr=False)
    point: OperatingPoint | None = field(default=None, repr=False)
    record: RunRecord | None = field(default=None, repr=False)

    @property
    def scale(self) -> float | None:
        """The model's pixel size in µm, if its training data had one."""
        return self.settings.scale

    @lists_settings
    def predict(
        self,
        inputs: Input | Iterable[Input],
        *,
        explain: str | Path | None = None,
        explain_class: str | None = None,
        by: Literal["sample", "patient"] = "sample",
        **settings: Unpack[InputSettings],
    ) -> Predictions:
        """Classifies files, folders, manifests and slides, or arrays of pixels.

        Args:
            inputs: One path or several; or one image, as `(height, width[, channels])`, or several.
            explain: A new folder for a picture of each patch's contribution to each answer.
            explain_class: The class to explain, or "all". By default, the predicted one.
            by: "patient" gives one row for each patient, in which the worst finding counts.

        Example:
            >>> pixels = np.full((512, 768, 3), 200, np.uint8)
            >>> tfbach.load("runs/bach").predict(pixels, mpp=0.25).table["id"].tolist()
            ['array 0']
        """
        reading = sources_of("Predictor.predict", settings).settings()
        single = isinstance(inputs, str) or not isinstance(inputs, Iterable)
        single = single or getattr(inputs, "ndim", 0) in (2, 3)
        listed: list[Any] = [inputs] if single else list(inputs)  # type: ignore[arg-type]
        paths = [isinstance(each, str | os.PathLike) for each in listed]
        if not listed or any(paths) != all(paths):
            raise wrong_call("Expected one or more paths, or one or more arrays, but not both.")
        if by not in ("sample", "patient"):
            raise wrong_call(f"--by cannot be {by!r}. Choose sample or patient.")
        if explain is None and explain_class is not None:
            raise wrong_call("--explain-class needs a folder for its pictures. Give --explain.")
        request = None
        if explain is not None:
            if self.model is None:
                raise wrong_call(
                    "--explain needs gradients. Give the run, and no export or server."
                )
            check_free(Path(explain), "--explain")
            request = ExplanationRequest(Path(explain), classes_named(explain_class, self.classes))
        cohort = None
        if all(paths):
            cohort = read_inputs(listed, reading.replace(**self.settings.kind_settings()))
        if by == "patient" and not (cohort and any(sample.patient for sample in cohort.samples)):
            refuse(cohort.failures() if cohort else (), "No patient can be classified")
            raise wrong_call("--by patient needs patients. Give a manifest with a patient column.")
        if not cohort:
            arrays = [ArraySample.of(a, reading.mpp, f"array {n}") for n, a in enumerate(listed)]
            pairs = [(array, extract_in_memory(array, self.views)) for array in arrays]
            return self._predictions(pairs, [], [], request)
        with self.feature_folder() as folder:
            found, problems = extract(cohort.samples, self.views, folder)
            answers = self._predictions(
                found, cohort.failures() + problems, cohort.notes(), request
            )
        if by == "patient" or any(is_manifest(Path(each)) for each in listed):
            answers = answers.with_facts([sample for sample, _ in found])
        if by == "patient":
            unread = {cohort.listed_patients.get(each.path, "") for each in answers.problems} - {""}
            return answers.by_patient(ranks_of(self.settings, self.classes, self.point), unread)
        return answers

    def probabilities(self, images: Sequence[np.ndarray], mpp: float | None = None) -> np.ndarray:
        """Returns a row of probabilities for each array of pixels."""
        samples = (ArraySample.of(image, mpp) for image in images)
        return self.classify([extract_in_memory(s, self.views) for s in samples]).probabilities

    @contextmanager
    def feature_folder(self, spare: Path | None = None) -> Iterator[Path]:
        """Yields the folder in which to keep features while they are in use.

        That is the cache, unless it cannot be written to or the engine has no key, as an export's
        has not. Then it is `spare`, or else a temporary folder.
        """
        with cache_in_use() as writable:
            if writable and self.views[0].key:
                yield features_folder()
            elif spare:
                yield spare
            else:
                with tempfile.TemporaryDirectory() as folder:
                    yield Path(folder)

    def notes(self, samples: Sequence[Sample]) -> list[str]:
        """Returns the model's warnings, and what was assumed for samples with no pixel size."""
        notes, unknown = list(self.warnings), [s.id for s in samples if s.mpp is None]
        if self.settings.feature_width:
            return notes
        if self.scale is None and samples:
            notes.append(
                "The model was trained on images with no pixel size, so nothing was resampled. "
                "Inputs must have the magnification of those images."
            )
        elif unknown:
            notes.append(
                f"{counted(len(unknown), 'image')} with no pixel size ({some(unknown)}): taken to "
                f"be at the model's scale of {self.scale:g} µm/px. If that is wrong, give --mpp."
            )
        return notes

    def _predictions(
        self,
        found: Sequence[tuple[Sample, JoinedGrid]],
        problems: list[Problem],
        notes: list[str],
        request: ExplanationRequest | None,
    ) -> Predictions:
        samples, answers = [sample for sample, _ in found], self.classify([g for _, g in found])
        notes = notes + self.notes(samples)
        if odd := [s.id for s, far in zip(samples, answers.unfamiliar, strict=True) if far]:
            notes.append(f"Unlike the training data, and so marked for review: {some(odd)}.")
        if seen := self.record and seen_ids(self.record, samples):
            notes.append(
                f"The model has seen the files or the patient ids of {len(seen):,} of these "
                f"{counted(len(samples), 'sample')} ({some(seen, 2)}). Their answers overstate its "
                "accuracy (leakage). For a test figure, use the run's report or `tfbach evaluate`."
            )
        table = prediction_table([s.id for s in samples], answers.probabilities, self.classes)
        table = table.assign(review=answers.review, reason=answers.reasons)
        if self.point:
            table["positive"] = self.point.calls(answers.probabilities, self.classes)
        if request and self.reviewer and samples:
            source = (head_of(self.model), self.settings, self.reviewer.centre)
            notes.append(write_explanations(request, found, table, self.classes, *source))
        return Predictions(table, tuple(problems), tuple(notes))


def model_predictor(
    model: keras.Model,
    classes: list[str],
    settings: Settings,
    reviewer: Reviewer,
    quantized: Sequence[Path] = (),
    warnings: Sequence[str] = (),
) -> Predictor:
    """Returns the predictor of a whole graph, given the settings that it was trained with."""
    views = Encoding(
        settings, encoder_of(model) if is_whole_graph(model) else None, quantized
    ).views()
    classify = head_classifier(head_of(model), Scan.of(settings), settings.orientations, reviewer)
    return Predictor(classes, settings, views, classify, warnings, model, reviewer)


def run_predictor(run: Run, compute: Settings) -> Predictor:
    """Loads a run's model with `compute`'s precision, and with its engine if that is stated."""
    engine = compute.engine if compute.states("engine") else run.settings.engine
    settings = run.settings.replace(precision=resolve_precision(compute.precision), engine=engine)
    quantized = quantized_files(run, required=True) if runtime_named(engine).quantize else []
    model, warnings = load_run_model(run, settings.precision), run.record.calibration.warnings()
    loaded = model_predictor(model, run.classes, settings, load_reviewer(run), quantized, warnings)
    return replace(loaded, point=run.record.operating_point, record=run.record)


def served_predictor(card: ModelCard, engine: Engine, call: Classify) -> Predictor:
    """Returns the predictor of an export. Its `encode` turns patches and treats their stain."""
    settings = Settings.checked(card.settings)
    engine = file_engine(source) if (source := source_of(settings)) else engine
    views = [View(engine, tiling) for tiling in tilings_of(settings)]
    classify = export_classifier(call, Scan.of(settings), len(card.classes), card.calibrated)
    return Predictor(
        card.classes,
        settings,
        views,
        classify,
        card.calibration.warnings(),
        point=card.operating_point,
    )
