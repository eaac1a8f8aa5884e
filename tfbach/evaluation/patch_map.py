"""An answer for each patch of a slide's tissue."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import shapely
from scipy.ndimage import binary_erosion
from shapely.geometry.base import BaseGeometry

from tfbach.imaging.shapes import Size


@dataclass(frozen=True)
class PatchMap:
    """A model's answers on a slide's grid of cells. Every array starts with `(rows, cols)`.

    Attributes:
        size: The slide's height and width in pixels.
        side: A cell's side in those pixels.
        mpp: The size of those pixels in µm.
        classes: In the order of the probabilities.
        probabilities: All 0 off the tissue.
        review: Whether a person should check the cell's class.
        unfamiliar: Whether the cell is unlike the training data. It then has no class.
        attention: For a model of whole slides, the cell's weight in the slide's answer.
        positive: For a model with an operating point, whether the cell reaches it and is familiar.
    """

    size: Size
    side: float
    mpp: float
    classes: list[str]
    probabilities: np.ndarray
    review: np.ndarray
    unfamiliar: np.ndarray
    attention: np.ndarray | None = None
    positive: np.ndarray | None = None

    @cached_property
    def tissue(self) -> np.ndarray:
        """Which cells are tissue."""
        return np.max(self.probabilities, axis=-1) > 0

    @cached_property
    def labels(self) -> np.ndarray:
        """The position of each cell's class, or -1 for glass and for unfamiliar tissue."""
        return np.where(self.tissue & ~self.unfamiliar, self.probabilities.argmax(axis=-1), -1)

    @cached_property
    def outlines(self) -> list[BaseGeometry]:
        """The part of the slide that has each class."""
        return [self.outline(self.labels == number) for number in range(len(self.classes))]

    def outline(self, cells: np.ndarray) -> BaseGeometry:
        """Returns the part of the slide that a mask of cells covers."""
        slide = shapely.box(0, 0, self.size[1], self.size[0])
        return shapely.simplify(outline_of(cells, self.side) & slide, 1e-6)

    def most_telling(self, number: int, count: int) -> list[tuple[int, int]]:
        """Returns the row and column of a class's surest cells, or of those with most attention.

        No two of them are neighbours, so that they show different places.
        """
        strength = self.probabilities[..., number] * (
            1 if self.attention is None else self.attention
        )
        if self.attention is None:  # A cell at the tissue's edge may be mostly glass.
            strength = strength + binary_erosion(self.tissue)
        cells = np.argwhere(self.labels == number)
        chosen: list[tuple[int, int]] = []
        while len(cells) and len(chosen) < count:
            row, col = best = cells[strength[*cells.T].argmax()]
            chosen.append((int(row), int(col)))
            cells = cells[np.abs(cells - best).max(axis=1) > 1]
        return chosen


def outline_of(cells: np.ndarray, side: float = 1) -> BaseGeometry:
    """Returns the area that a mask of square cells covers."""
    changes = np.diff(np.pad(cells, ((0, 0), (1, 1))).astype(np.int8), axis=1)
    (top, left), (_, right) = np.nonzero(changes > 0), np.nonzero(changes < 0)
    return shapely.union_all(shapely.box(*np.array([left, top, right, top + 1]) * side))
