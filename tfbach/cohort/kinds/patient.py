"""Samples that are all the slides, or all the feature files, of one patient."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, ClassVar, Self

import cv2
import numpy as np

from tfbach.cohort.sample import BAG_DEFAULTS, Sample, Tiler
from tfbach.files import digest_of
from tfbach.imaging.feature_files import FeatureSource
from tfbach.imaging.grids import PatchGrid, Tiling, stacked
from tfbach.imaging.shapes import Size, scaled_size


@dataclass(frozen=True, kw_only=True)
class PatientSample(Sample):
    """The patches of several slides as one bag. In its grid, each slide lies below the last.

    Pixels and features are read from its `members`.
    """

    kind: ClassVar[str] = "patient"
    on_slide: ClassVar[bool] = True
    is_bag: ClassVar[bool] = True
    defaults: ClassVar[Mapping[str, Any]] = BAG_DEFAULTS

    slides: tuple[Sample, ...] = field(repr=False)

    @classmethod
    def of(cls, slides: Sequence[Sample]) -> Self:
        """Joins slides that have the same patient, label and part."""
        first, digest = slides[0], digest_of(sorted(slide.content for slide in slides))
        facts = {n: getattr(first, n) for n in ("label", "patient", "site", "part")}
        return cls(
            *(first.patient or first.id, first.path, digest, first.size, first.mpp),
            **facts,
            patient_is_guess=first.patient_is_guess,
            slides=tuple(slides),
        )

    @property
    def members(self) -> tuple[Sample, ...]:
        return self.slides

    @property
    def feature_source(self) -> FeatureSource | None:
        return self.slides[0].feature_source

    def view_size(self, tiling: Tiling) -> Size:
        rows, cols = self.grid(tiling).shape
        return rows * tiling.patch, cols * tiling.patch

    def grid(self, tiling: Tiling) -> PatchGrid:
        return stacked([slide.grid(tiling) for slide in self.slides])

    def coordinates(self, tiling: Tiling) -> np.ndarray:
        return np.concatenate([slide.coordinates(tiling) for slide in self.slides])

    def open(self) -> AbstractContextManager[Any]:
        raise TypeError("A patient has no file. Open each of its members.")

    def read_patches(self, file: Any, tiling: Tiling, span: range, tile: Tiler) -> np.ndarray:
        raise TypeError("A patient has no file. Read each of its members.")

    def decoded(self, tiling: Tiling) -> Iterator[np.ndarray]:
        return chain.from_iterable(slide.decoded(tiling) for slide in self.slides)

    def picture(self, max_side: int, tiling: Tiling) -> np.ndarray:
        shape, top = self.grid(tiling).shape, 0
        cell = max_side / max(shape)
        picture = np.full((*scaled_size(shape, cell), 3), 255, np.uint8)
        for slide in self.slides:
            height, width = scaled_size(own := slide.grid(tiling).shape, cell)
            place = picture[min(round(top * cell), len(picture) - 1) :][:height, :width]
            place[:] = cv2.resize(slide.picture(max(height, width), tiling), place.shape[1::-1])
            top += own[0] + 1
        return picture
