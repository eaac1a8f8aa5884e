"""Samples that are a whole image: a photo or a tile, in a file or in memory."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import cache
from math import prod
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from tfbach.cohort.sample import Sample, Tiler
from tfbach.errors import TfbachError
from tfbach.imaging.colour import to_rgb
from tfbach.imaging.grids import Tiling
from tfbach.imaging.images import MAX_PIXELS, read_image
from tfbach.imaging.shapes import Size
from tfbach.imaging.thumbnails import shrunk

Pixels = Callable[[], np.ndarray]


@dataclass(frozen=True)
class ImageSample(Sample):
    """An image file. Its footprint is the whole image."""

    kind: ClassVar[str] = "image"
    on_slide: ClassVar[bool] = False
    defaults: ClassVar[dict[str, Any]] = {"optimizer": "adam", "dropout": 0.6}  # The paper's best.

    def pixels(self) -> np.ndarray:
        """Decodes the image."""
        return read_image(self.path)

    def view_size(self, tiling: Tiling) -> Size:
        return tiling.view_size(self.size, self.zoom(tiling.scale))

    def coordinates(self, tiling: Tiling) -> np.ndarray:
        return self._corners(tiling, self.size)

    def open(self) -> AbstractContextManager[Pixels]:
        return nullcontext(cache(self.pixels))  # Decoded on first use, and once for all views.

    def read_patches(self, file: Pixels, tiling: Tiling, span: range, tile: Tiler) -> np.ndarray:
        size, side = self.view_size(tiling), tiling.patch
        if prod(size) > MAX_PIXELS:
            raise TfbachError(
                f"{self.path}: would have {size[1]:,} × {size[0]:,} pixels at the model's scale, "
                f"and a plain image may have {MAX_PIXELS:,}. Check its pixel size and --mpp, or "
                "crop it."
            )
        if (pixels := file()).shape[:2] != tuple(self.size):
            raise TfbachError(f"{self.path}: changed while it was being read. Try again.")
        if pixels.shape[:2] == size == (side, side):  # A tile is its own patch.
            return pixels[None]
        return np.reshape(tile(pixels, size, side), (-1, side, side, 3))[span.start : span.stop]

    def decoded(self, tiling: Tiling) -> Iterator[np.ndarray]:
        yield self.pixels()

    def picture(self, max_side: int, tiling: Tiling) -> np.ndarray:
        return shrunk(self.pixels(), max_side)


@dataclass(frozen=True, kw_only=True)
class ArraySample(ImageSample):
    """An image in memory. It has no digest, so its features are never cached."""

    array: np.ndarray = field(compare=False, repr=False)

    @classmethod
    def of(cls, array: ArrayLike, mpp: float | None = None, name: str = "array") -> Self:
        """Returns the sample of an array of pixels, in any form that `to_rgb` takes."""
        pixels = to_rgb(array)
        return cls(name, Path(name), "", pixels.shape[:2], mpp, array=pixels)

    def pixels(self) -> np.ndarray:
        return self.array

    def watch(self) -> Callable[[], None]:
        return lambda: None
