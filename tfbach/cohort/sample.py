"""The interface that every kind of sample has. `cohort.kinds` holds the kinds."""

from __future__ import annotations

import base64
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, fields
from html import escape
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

import imagecodecs
import numpy as np

from tfbach.cohort.file_identity import watch_file
from tfbach.errors import TfbachError
from tfbach.files import printable
from tfbach.imaging import shapes
from tfbach.imaging.feature_files import FeatureSource
from tfbach.imaging.grids import PatchGrid, Tiling

# The parts that a cohort can give. A split may also cut a calibration part from them.
Part = Literal["train", "validation", "test"]
PARTS: tuple[Part, ...] = ("train", "validation", "test")

# Resizes an image and cuts it: `(pixels, size, patch side)` to `(rows, cols, side, side, 3)`.
# The caller supplies it, since it is the TensorFlow function that exports also hold.
Tiler = Callable[[np.ndarray, shapes.Size, int], Any]

# Chosen on generated cohorts in which 1% of the patches carry the class.
BAG_DEFAULTS = {
    "head": "attention",
    "attention_units": 128,
    "dropout": 0.25,
    "learning_rate": 5e-4,
    "l2": 1e-3,
    "batch_size": 1,
    "class_weights": True,
    "epochs": 40,
    "patience": 8,
    "validate_every": 1,
    "keep": "best",
    "window": 32_768,
}


@dataclass(frozen=True)
class Sample(ABC):
    """One thing that is classified, and what is known about it.

    A kind of sample says which patches it has, where each lies, and how it is read and drawn.

    Attributes:
        id: The sample's name in every output.
        path: The image or the slide.
        digest: The hash of that file.
        size: The file's height and width in pixels.
        mpp: The file's pixel size in µm, if known.
        label: The class, if known.
        patient: The patient, if known.
        site: Where the sample was collected, if known.
        part: The part that a given split assigns to it.
        stamp: The file's `file_stamp` when it was hashed, if a later change would alter that.
        patient_is_guess: Whether `patient` is only an id that the file's name shares with others.
    """

    kind: ClassVar[str]
    # Whether the file is a slide. A slide must have a pixel size, and may give several samples.
    on_slide: ClassVar[bool]
    # Whether the sample is a bag, as multiple-instance learning calls it: all the tissue of a
    # slide, of which only a small part may show the class.
    is_bag: ClassVar[bool] = False
    # Settings with which a cohort of this kind trains unless the user states others.
    defaults: ClassVar[Mapping[str, Any]] = {}

    id: str
    path: Path
    digest: str
    size: shapes.Size
    mpp: float | None
    label: str | None = None
    patient: str | None = None
    site: str | None = None
    part: Part | None = None
    stamp: str | None = field(default=None, compare=False, repr=False)
    patient_is_guess: bool = False

    def __post_init__(self) -> None:
        # These may come from file names, whose bytes need not be UTF-8. Tables and plots need that.
        for name in ("id", "label", "patient", "site"):
            if (text := getattr(self, name)) and not text.isascii():
                object.__setattr__(self, name, printable(text))

    @classmethod
    def on(cls, sibling: Sample, **own: Any) -> Self:
        """Returns a sample with the file, patient and other facts of `sibling`, and then `own`."""
        return cls(**{each.name: getattr(sibling, each.name) for each in fields(Sample)} | own)

    @property
    def content(self) -> str:
        """A key that is equal for copies, whatever their names and labels."""
        return self.digest

    @property
    def members(self) -> tuple[Sample, ...]:
        """The samples of single files that make up this one."""
        return (self,)

    @property
    def feature_source(self) -> FeatureSource | None:
        """What made the sample's features, if it comes as features and not as pixels."""
        return None

    @property
    def can_vouch(self) -> bool:
        """Whether the sample may set the review flag. A guessed id could be part of a patient."""
        return bool(self.patient) and not self.patient_is_guess

    @property
    def file_id(self) -> str:
        """The id of the sample's file, which the regions of one slide share."""
        return self.id

    def zoom(self, scale: float | None) -> float:
        """Returns the pixels at the model's scale for each pixel of the file."""
        return shapes.zoom(self.mpp, scale)

    @abstractmethod
    def view_size(self, tiling: Tiling) -> shapes.Size:
        """Returns the footprint's height and width in a view, before it is padded to patches."""

    def grid(self, tiling: Tiling) -> PatchGrid:
        """Returns the patches that the sample has in a view. Reads no pixels."""
        return tiling.grid(self.view_size(tiling))

    @abstractmethod
    def coordinates(self, tiling: Tiling) -> np.ndarray:
        """Returns each patch's top left corner in the file's pixels, as rows of (x, y)."""

    @abstractmethod
    def open(self) -> AbstractContextManager[Any]:
        """Opens the file for `read_patches`, of this sample and of others from the same file."""

    def watch(self) -> Callable[[], None]:
        """Returns a check that raises if the file is no longer the one that was hashed."""
        return watch_file(self.path, self.digest, self.stamp)

    def pieces(self, tiling: Tiling) -> list[tuple[range, str]]:
        """Returns the spans of patches whose features are cached apart, each with its key."""
        return [(range(len(self.grid(tiling))), self.content)]

    def reads(self, tiling: Tiling, span: range) -> list[range]:
        """Cuts a span of patches into the pieces that `read_patches` should be asked for."""
        return [span]

    @abstractmethod
    def read_patches(self, file: Any, tiling: Tiling, span: range, tile: Tiler) -> np.ndarray:
        """Returns a span of the sample's patches, as `(patches, side, side, 3)` bytes of RGB."""

    @abstractmethod
    def decoded(self, tiling: Tiling) -> Iterator[np.ndarray]:
        """Yields all the pixels that training would read, in pieces of any shape."""

    @abstractmethod
    def picture(self, max_side: int, tiling: Tiling) -> np.ndarray:
        """Returns the footprint as an RGB picture, no larger than `max_side` either way."""

    def _corners(self, tiling: Tiling, footprint: shapes.Size) -> np.ndarray:
        """Returns each patch's top left corner, as (x, y), in a footprint of this size."""
        grid, steps = self.grid(tiling), np.divide(footprint, self.view_size(tiling))
        return (np.column_stack(np.divmod(grid.cells(), grid.cols)) * tiling.patch * steps)[:, ::-1]

    def _repr_html_(self, side: int = 384) -> str:
        try:
            pixels = self.picture(side, Tiling())
            data = base64.b64encode(imagecodecs.jpeg_encode(pixels, 85)).decode()
            picture = f'<img alt="" src="data:image/jpeg;base64,{data}">'
        except TfbachError as error:
            picture = escape(str(error))
        facts = [self.id, self.label, self.patient and f"patient {self.patient}"]
        caption = "<br>".join(escape(fact) for fact in facts if fact)
        return (
            '<figure style="display:inline-block;vertical-align:top;margin:0 8px 8px 0">'
            f"{picture}<figcaption>{caption}</figcaption></figure>"
        )
