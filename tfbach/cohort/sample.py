"""One image or one region of a slide."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from tfbach.imaging import shapes

if TYPE_CHECKING:
    import numpy as np

    from tfbach.imaging.regions import Region

Part = Literal["train", "validation", "test"]
PARTS: tuple[Part, ...] = ("train", "validation", "test")


@dataclass(frozen=True)
class Sample:
    """One image or region, and what is known about it.

    Attributes:
        id: Its name in every output.
        path: The image or the slide.
        digest: The file's SHA-256.
        size: The file's height and width in pixels.
        mpp: The file's pixel size in µm, if known.
        label: Its class, if known.
        patient: Its patient, if known.
        site: Where it was collected, if known.
        part: The part that a split column gives it.
        region: For a slide, the outline in level-0 coordinates.
    """

    id: str
    path: Path
    digest: str
    size: tuple[int, int]
    mpp: float | None
    label: str | None = None
    patient: str | None = None
    site: str | None = None
    part: Part | None = None
    region: Region | None = None

    @property
    def content(self) -> str:
        """A key that is equal for copies, whatever their names and labels."""
        return self.digest if self.region is None else f"{self.digest}-{self.region.key()}"

    @property
    def file_id(self) -> str:
        """The id of the image, or of the region's slide."""
        return self.id if self.region is None else self.id.removesuffix(f"#{self.region.id}")

    def zoom(self, scale: float | None, downsample: int = 1) -> float:
        """Returns the pixels at a multiple of the model's scale for each pixel of the file."""
        return shapes.zoom(self.mpp, scale) / downsample

    def grid(self, scale: float | None, downsample: int = 1) -> tuple[int, int]:
        """Returns the rows and columns of patches at that scale. Reads no pixels."""
        zoom = self.zoom(scale, downsample)
        if self.region is None:
            return shapes.grid_shape(shapes.scaled_size(self.size, zoom))
        from tfbach.imaging.regions import region_grid

        return region_grid(self.region, zoom)

    def thumbnail(self, max_side: int, zoom: float = 1.0) -> np.ndarray:
        """Returns a small RGB picture of the image, or of the crop that a region has at `zoom`."""
        if self.region is not None:
            from tfbach.imaging.patches import region_picture
            from tfbach.imaging.slides import open_slide

            with open_slide(self.path) as slide:
                return region_picture(slide, self.region, zoom, max_side)
        import numpy as np
        from PIL import Image

        from tfbach.imaging.images import read_image

        picture = Image.fromarray(read_image(self.path))
        picture.thumbnail((max_side, max_side))
        return np.asarray(picture)

    def _repr_html_(self) -> str:
        from tfbach.cohort.display import sample_html

        return sample_html(self)
