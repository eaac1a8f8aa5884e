"""A sample's features under several views, read as one grid."""

from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

from tfbach.extraction.views import UPRIGHT, Treatment
from tfbach.imaging.shapes import covering

_MEAN_ROWS = 4096


class Grid(Protocol):
    """Features on disk or in memory."""

    @property
    def shape(self) -> tuple[int, int, int]:
        """Rows, columns and width."""

    def read(self, indices: np.ndarray | None = None) -> np.ndarray:
        """Returns the features of the patches with these row-by-row indices, or of all."""


@dataclass(frozen=True, eq=False)
class ArrayGrid:
    """`(rows, cols, width)` features in memory."""

    features: np.ndarray

    @property
    def shape(self) -> tuple[int, int, int]:
        """Rows, columns and width."""
        return self.features.shape

    def read(self, indices: np.ndarray | None = None) -> np.ndarray:
        """Returns the features of the patches with these row-by-row indices, or of all."""
        flat = self.features.reshape(-1, self.shape[2])
        return flat if indices is None else flat[indices]


@dataclass(frozen=True, eq=False)
class JoinedGrid:
    """The grids of a sample's views, repeated onto the first and finest, and joined by width.

    A turned patch keeps its cell. The scan turns the grid.
    """

    parts: tuple[tuple[Treatment, Grid], ...]

    @property
    def shape(self) -> tuple[int, int, int]:
        """Rows, columns and width."""
        rows, cols, _ = self.parts[0][1].shape
        return rows, cols, sum(grid.shape[2] for _, grid in self.parts)

    def __len__(self) -> int:
        rows, cols, _ = self.parts[0][1].shape
        return rows * cols

    @property
    def treatments(self) -> list[Treatment]:
        """Those that it has features for."""
        return list(dict.fromkeys(treatment for treatment, _ in self.parts))

    @property
    def orientation(self) -> int:
        """That of its first treatment."""
        return self.parts[0][0].orientation

    def under(self, treatment: Treatment = UPRIGHT) -> Self:
        """Returns the features of one treatment, which is what a head takes."""
        return type(self)(tuple(part for part in self.parts if part[0] == treatment))

    def read(self, indices: np.ndarray | None = None) -> np.ndarray:
        """Returns the features of the patches with these row-by-row indices, or of all."""
        if len(self.parts) == 1:
            return self.parts[0][1].read(indices)
        cells = np.arange(len(self)) if indices is None else indices
        fine = self.shape
        return np.hstack([grid.read(covering(cells, fine, grid.shape)) for _, grid in self.parts])

    def mean(self) -> np.ndarray:
        """Returns the mean of the patches' features."""
        pieces = np.split(np.arange(len(self)), range(_MEAN_ROWS, len(self), _MEAN_ROWS))
        total = np.sum([self.read(piece).sum(axis=0, dtype=float) for piece in pieces], axis=0)
        return (total / len(self)).astype(np.float32)
