"""From settings to the engines and views that they name."""

from collections.abc import Sequence
from functools import cached_property, partial
from itertools import product
from pathlib import Path

import keras
import numpy as np

from tfbach import progress
from tfbach.cohort.sample import Sample
from tfbach.config import Settings
from tfbach.errors import Problem, TfbachError, refuse
from tfbach.extraction.engines.catalogue import runtime_named
from tfbach.extraction.engines.engine import Engine, EngineRequest, file_engine
from tfbach.extraction.engines.identity import Identity, identities, remembered_identities
from tfbach.extraction.patches import PatchRequest, stream_patches
from tfbach.extraction.views import View, views_of
from tfbach.files import digest_of, encoders_folder, is_intact_zip, sha256
from tfbach.imaging.feature_files import FeatureSource
from tfbach.imaging.grids import tilings_of
from tfbach.models.encoders.encoder import build_encoder, members_of
from tfbach.models.hardware import grow_gpu_memory
from tfbach.models.preprocessing.stain import normalise_stain

CALIBRATION_SAMPLES = 64
CALIBRATION_PATCHES = 128


def source_of(settings: Settings) -> FeatureSource | None:
    """Returns what made the feature files that resolved settings are for, if they are for any."""
    return (
        FeatureSource(settings.feature_width, settings.extractor)
        if settings.feature_width
        else None
    )


class Encoding:
    """The encoders that some settings name. None is built until a patch has to be encoded.

    Args:
        settings: Resolved settings.
        encoder: A run's own. By default, the one that the settings name.
        quantized: For an 8-bit engine, the file of each encoder. Otherwise `quantize` makes them.
    """

    def __init__(
        self, settings: Settings, encoder: keras.Model | None = None, quantized: Sequence[Path] = ()
    ) -> None:
        grow_gpu_memory()  # An engine starts the devices, even if no encoder is ever built.
        self.settings = settings
        self.quantized = list(quantized)
        self._given, self._runtime = encoder, runtime_named(settings.engine)
        self._source = source_of(settings)

    @cached_property
    def encoder(self) -> keras.Model:
        """The Keras model that joins the features of all the encoders; None for feature files."""
        if self._given or self._source:
            return self._given
        known, was_built = self._identities, "_built" in vars(self)
        # Features are cached under the remembered identity, so the weights must still have it.
        if not was_built and identities(self._built) != known:
            raise TfbachError(
                f"{self.settings.encoder}: changed after this command had checked it. Give the "
                "same command again once nothing is writing to it."
            )
        return self._built

    @property
    def identity(self) -> list[str]:
        """For each encoder, text that changes with its weights."""
        return [each.key for each in self._identities]

    @property
    def width(self) -> int:
        """The features of a patch that a head takes: those of every member at every scale."""
        return sum(each.width for each in self._identities) * len(self.settings.factors)

    def views(self, copies: bool = False) -> list[View]:
        """Returns the views for prediction or, with the altered copies, for training."""
        return views_of(self._engines, self.settings, copies)

    def quantize(self, samples: Sequence[Sample]) -> None:
        """For an 8-bit engine, quantises each encoder on these samples, unless that is cached."""
        if not self._runtime.quantize:
            return
        members = [member for sample in samples for member in sample.members]
        ranked = sorted(members, key=lambda sample: sample.content)[:CALIBRATION_SAMPLES]
        chosen = sorted(ranked, key=lambda sample: sample.path)
        how = self.settings.model_dump(include={"scale", "patch_size", "downsamples", "stain"})
        self.quantized = []
        for number, identity in enumerate(self._identities):
            facts = [identity.key, how, [(s.content, s.mpp) for s in ranked]]
            path = encoders_folder() / f"{digest_of(facts)}.zip"
            if not is_intact_zip(path):
                with progress.task("Calibrating the encoder for 8 bits", 2) as advance:
                    patches = self._some_patches(chosen)
                    advance(1)
                    self._runtime.quantize(self._member(number), patches, path)
                    advance(1)
            self.quantized.append(path)

    def _some_patches(self, samples: Sequence[Sample]) -> list[np.ndarray]:
        tilings, requests = tilings_of(self.settings), []
        each = max(1, CALIBRATION_PATCHES // (len(samples) * len(tilings)))
        for sample, tiling in product(samples, tilings):
            count = len(sample.grid(tiling))
            middle = range(max(0, count - each) // 2, min(count, (count + each) // 2))
            requests.append(PatchRequest(sample, tiling, middle))
        items = [item for _, item in stream_patches(requests)]
        patches = [item for item in items if not isinstance(item, Problem)]
        if not patches:
            refuse([item for item in items if isinstance(item, Problem)], "No sample can be read")
        if self.settings.stain != "none":
            patches = list(np.asarray(normalise_stain(np.stack(patches)), np.uint8))
        return sorted(patches, key=np.ndarray.tobytes)

    @cached_property
    def _identities(self) -> list[Identity]:
        if self._source:
            return [Identity(str(self._source), self._source.width)]
        if self._given:
            return identities(self._given)
        return remembered_identities(self.settings, lambda: self._built)

    @cached_property
    def _built(self) -> keras.Model:
        return build_encoder(self.settings)

    def _member(self, number: int) -> keras.Model:
        return members_of(self.encoder)[number]

    @cached_property
    def _engines(self) -> list[Engine]:
        if self._source:
            return [file_engine(self._source)]
        settings, engines = self.settings, []
        for number, (key, width) in enumerate(self._identities):
            path = self.quantized[number] if self._runtime.quantize else None
            key = f"{key} {settings.precision} {settings.engine} {path and sha256(path)}"
            encoder = partial(self._member, number)
            request = EngineRequest(
                encoder, width, key, settings.precision, settings.patch_size, path
            )
            engines.append(self._runtime.engine(request))
        return engines
