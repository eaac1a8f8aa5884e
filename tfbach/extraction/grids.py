"""A sample's features in several views, read as one sequence of patches."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import repeat
from typing import Protocol, Self

import numpy as np

from tfbach.cohort.kinds.features import FeatureSample
from tfbach.extraction.views import UPRIGHT, Treatment
from tfbach.imaging.feature_files import FeatureReader
from tfbach.imaging.grids import PatchGrid, stacked

_MEAN_VALUES = 2**26


class FeatureGrid(Protocol):
    """One view's features, on disk or in memory."""

    @property
    def patches(self) -> PatchGrid:
        """Where the patches lie."""

    @property
    def width(self) -> int:
        """The number of features of a patch."""

    def read(self, indices: np.ndarray | None = None) -> np.ndarray:
        """Returns a row of features for each of these patches, or for all."""


@dataclass(frozen=True, eq=False)
class ArrayGrid:
    """Features in memory, with a row for each patch."""

    features: np.ndarray
    patches: PatchGrid

    @property
    def width(self) -> int:
        """The number of features of a patch."""
        return self.features.shape[1]

    def read(self, indices: np.ndarray | None = None) -> np.ndarray:
        """Returns a row of features for each of these patches, or for all."""
        return self.features if indices is None else self.features[indices]


class Rows(Protocol):
    """The features of some patches, such as a file of the cache."""

    def __len__(self) -> int: ...

    @property
    def width(self) -> int:
        """The number of features of a patch."""

    def read(self, indices: np.ndarray | None = None) -> np.ndarray:
        """Returns a row of features for each of these patches, or for all."""


@dataclass(frozen=True, eq=False, slots=True)
class PiecedGrid:
    """Features that are kept in consecutive pieces, such as the slides of one patient."""

    pieces: Sequence[Rows]
    patches: PatchGrid

    @property
    def width(self) -> int:
        """The number of features of a patch."""
        return self.pieces[0].width

    def read(self, indices: np.ndarray | None = None) -> np.ndarray:
        """Returns a row of features for each of these patches, or for all."""
        if len(self.pieces) == 1:
            return self.pieces[0].read(indices)
        starts = np.cumsum([0, *map(len, self.pieces)])
        wanted = np.arange(starts[-1]) if indices is None else indices
        owners = np.searchsorted(starts, wanted, "right") - 1
        features = np.empty((len(wanted), self.width), np.float32)
        for number in np.unique(owners):
            own = owners == number
            features[own] = self.pieces[number].read(wanted[own] - starts[number])
        return features


@dataclass(frozen=True, eq=False)
class FileRows:
    """The features in a sample's own feature file."""

    sample: FeatureSample
    reader: FeatureReader
    check: Callable[[], None]

    @classmethod
    def of(cls, sample: FeatureSample) -> Self:
        """Opens the file, if it is still the one that was hashed."""
        check = sample.watch()
        return cls(sample, FeatureReader(sample.path), check)

    def __len__(self) -> int:
        return len(self.sample.patches)

    @property
    def width(self) -> int:
        """The number of features of a patch."""
        return self.sample.source.width

    def read(self, indices: np.ndarray | None = None) -> np.ndarray:
        """Returns a row of features for each of these patches, or for all."""
        try:
            features = self.reader.read()
        finally:
            self.check()
        return features if indices is None else features[indices]


@dataclass(frozen=True, eq=False, slots=True)
class JoinedGrid:
    """The features of a sample's views, side by side, for each patch of the finest view.

    A coarse patch's features are repeated for every fine patch under it. An orientation turns each
    patch within its own cell, and the scan then reads the cells as if the grid had been turned.

    Attributes:
        parts: Each view's treatment and features, finest first.
    """

    parts: tuple[tuple[Treatment, FeatureGrid], ...]
    _means: dict[Treatment, np.ndarray] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def of_members(cls, members: Sequence[Self]) -> Self:
        """Returns the features of a sample from those of its members."""
        if len(members) == 1:
            return members[0]
        patches = stacked([member.patches for member in members])
        treatments = members[0].treatments
        return cls(
            tuple((t, PiecedGrid([m.under(t) for m in members], patches)) for t in treatments)
        )

    def __len__(self) -> int:
        return len(self.patches)

    @property
    def patches(self) -> PatchGrid:
        """Where the patches of the finest view lie."""
        return self.parts[0][1].patches

    @property
    def width(self) -> int:
        """The number of features of a patch, over all the views."""
        return sum(grid.width for _, grid in self.parts)

    @property
    def treatments(self) -> list[Treatment]:
        """The treatments that there are features for."""
        return list(dict.fromkeys(treatment for treatment, _ in self.parts))

    @property
    def orientation(self) -> int:
        """The orientation of the first treatment."""
        return self.parts[0][0].orientation

    def under(self, treatment: Treatment = UPRIGHT) -> Self:
        """Returns a head's input: the features in one orientation and stain copy."""
        parts = tuple([part for part in self.parts if part[0] == treatment])
        return self if len(parts) == len(self.parts) else type(self)(parts)

    def read(self, indices: np.ndarray | None = None) -> np.ndarray:
        """Returns a row of features for each of these patches, or for all."""
        if len(self.parts) == 1:
            return self.parts[0][1].read(indices)
        fine = np.arange(len(self)) if indices is None else indices
        return np.hstack(
            [g.read(g.patches.patches_over(self.patches, fine)) for _, g in self.parts]
        )

    def central_mean(self) -> np.ndarray:
        """Returns the mean features of a full grid's middle half, up to 17 patches a side."""
        rows, cols = (
            np.arange(length)[(edge := max((length + 1) // 4, length // 2 - 8)) : length - edge]
            for length in self.patches.shape
        )
        return self.under().read((rows[:, None] * self.patches.cols + cols).ravel()).mean(axis=0)

    def mean(self, treatment: Treatment = UPRIGHT) -> np.ndarray:
        """Returns the mean of the patches' features under one treatment, and remembers it."""
        if len(self) == 1:  # Remembering these would hold all of a tile cohort's features.
            return self.under(treatment).read()[0]
        if treatment not in self._means:
            own = self.under(treatment)
            step = _MEAN_VALUES // own.width
            spans = np.split(np.arange(len(own)), range(step, len(own), step))
            pieces = spans if len(spans) > 1 else [None]
            total = np.sum([own.read(piece).sum(axis=0, dtype=float) for piece in pieces], axis=0)
            self._means[treatment] = (total / len(own)).astype(np.float32)
        return self._means[treatment]


def mean_rows(
    grids: Sequence[JoinedGrid], width: int, treatments: Sequence[Treatment] = ()
) -> np.ndarray:
    """Returns a row of mean features for each grid: upright, or under the treatment beside it."""
    means = map(JoinedGrid.mean, grids, treatments or repeat(UPRIGHT))
    return np.fromiter(means, np.dtype((np.float32, width)), len(grids))
