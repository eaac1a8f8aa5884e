"""The orders in which a grid of patches becomes a sequence."""

from functools import lru_cache
from typing import Any, Self

import keras
import numpy as np
import tensorflow as tf

from tfbach.config import Settings
from tfbach.imaging.grids import PatchGrid
from tfbach.models.hardware import grow_gpu_memory
from tfbach.models.heads.catalogue import head_named
from tfbach.models.preprocessing.orientation import TRANSPOSED, turn

_MOST_REMEMBERED = 4096


@keras.saving.register_keras_serializable(package="tfbach")
class Scan(keras.layers.Layer):
    """Maps a grid's shape to the row-by-row indices of its patches, in the order they are read.

    Args:
        scan: 1 reads row by row. 2 is serpentine. 3 reads 2 × 2 blocks, down one column and up
            the next, along serpentine rows of blocks.
        shuffled: Reads in a random order that depends on the shape alone.
        passes: With 2, reads the grid a second time, by columns. 0 is one pass for a head to which
            the order does not matter.

    Example:
        >>> Scan(2).order(2, 3).tolist()
        [0, 1, 2, 5, 4, 3]
    """

    def __init__(self, scan: int, shuffled: bool = False, passes: int = 1, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if scan not in (1, 2, 3):
            raise ValueError(f"Expected scan 1, 2 or 3, got {scan}.")
        self.scan = scan
        self.shuffled = shuffled
        self.passes, self.ordered = passes or 1, passes > 0

    @classmethod
    def of(cls, settings: Settings) -> Self:
        """Returns the scan that these settings name."""
        return cls(settings.scan, settings.shuffle_patches, head_named(settings.head).passes)

    def call(self, grid_shape: tf.Tensor, orientation: int = 0) -> tf.Tensor:
        rows, cols = grid_shape[0], grid_shape[1]
        return _passes(self.scan, self.shuffled, self.passes, rows, cols, orientation)

    def order(self, rows: int, cols: int, orientation: int = 0) -> np.ndarray:
        """Returns the layer's result for one grid, as an array."""
        find = _remembered_passes if rows * cols <= _MOST_REMEMBERED else _found_passes
        return find(self.scan, self.shuffled, self.passes, rows, cols, orientation)

    def line(self, grid: PatchGrid) -> np.ndarray:
        """Returns the patches of a grid with empty cells, as the plain scan meets them."""
        if not self.ordered:
            return np.arange(len(grid))
        steps = np.argsort(Scan(self.scan).order(*grid.shape))
        return np.argsort(steps[grid.cells()], kind="stable")

    def sequence(self, grid: PatchGrid, orientation: int = 0) -> np.ndarray:
        """Returns a sample's patches in reading order, with a row for each pass.

        A grid with empty cells is read as one row that holds its `line`, as an export is given it.
        """
        if grid.occupied is None:
            return self.order(*grid.shape, orientation).reshape(self.passes, -1)
        line = self.line(grid)
        order = line[self.order(1, len(line), orientation)] if self.ordered else line
        return order.reshape(self.passes, -1)

    def get_config(self) -> dict[str, Any]:
        own = {"scan": self.scan, "shuffled": self.shuffled, "passes": self.passes * self.ordered}
        return super().get_config() | own


def _passes(
    scan: int, shuffled: bool, passes: int, rows: tf.Tensor, cols: tf.Tensor, orientation: int
) -> tf.Tensor:
    """Returns the scan of the turned grid, as cell numbers of the grid before it was turned."""
    cells = turn(tf.reshape(tf.range(rows * cols), [rows, cols]), orientation, axis=0)
    orders = []
    for grid in (cells, turn(cells, TRANSPOSED, axis=0))[:passes]:
        order = _order(scan, shuffled, tf.shape(grid)[0], tf.shape(grid)[1])
        orders.append(tf.gather(tf.reshape(grid, [-1]), order))
    return tf.concat(orders, 0)


def _order(scan: int, shuffled: bool, rows: tf.Tensor, cols: tf.Tensor) -> tf.Tensor:
    index = tf.range(rows * cols)
    if shuffled:
        return tf.argsort(tf.random.stateless_uniform([rows * cols], seed=[rows, cols]))
    if scan == 1:
        return index
    row, col = index // cols, index % cols
    band = row if scan == 2 else row // 2
    mirrored = tf.equal(band % 2, 1)
    place = band * cols + tf.where(mirrored, cols - 1 - col, col)
    if scan == 3:
        even = tf.equal(col % 2, 0)
        met_second = tf.where(mirrored, even & (col + 1 < cols), ~even)
        place = 2 * place + tf.where(met_second, 1 - row % 2, row % 2)
    return tf.math.top_k(-place, rows * cols).indices


def _found_passes(*arguments: Any) -> np.ndarray:
    grow_gpu_memory()  # In a preview, these are the first tensors.
    order = _passes(*arguments).numpy()
    order.setflags(write=False)
    return order


_remembered_passes = lru_cache(maxsize=4096)(_found_passes)
