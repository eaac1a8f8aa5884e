"""The folders that `map` writes: pictures, tables and objects for QuPath."""

import html
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import shapely
from matplotlib import style

from tfbach.errors import Problem
from tfbach.evaluation.inline import thumbnail_address
from tfbach.evaluation.patch_map import PatchMap
from tfbach.evaluation.predictions import probability_column
from tfbach.files import aside, write_text
from tfbach.imaging.images import read_image
from tfbach.imaging.regions import Region
from tfbach.imaging.slides import Slide
from tfbach.inference.qupath_objects import map_objects
from tfbach.pictures.map_figure import map_figure
from tfbach.pictures.viewer.page import viewer_page
from tfbach.tables import read_csv, write_csv

UNFAMILIAR = "(unfamiliar)"
SUMMARY = "summary.csv"
_SHOWN_SIDE = 1400


@dataclass(frozen=True)
class SlideMap:
    """A folder with `map.html`, `map.png`, `areas.csv`, `patches.csv` and `regions.geojson`.

    Attributes:
        notes: The answer of a model of whole slides, and warnings about the map.
    """

    folder: Path
    notes: tuple[str, ...] = ()

    def __fspath__(self) -> str:
        return str(self.folder)

    @property
    def areas(self) -> pd.DataFrame:
        """The area of each class, its share of the tissue, and how much of it is for review."""
        return read_csv(self.folder / "areas.csv", text=("class",))

    @property
    def patches(self) -> pd.DataFrame:
        """Each patch's top left corner in the slide's pixels, and its probabilities."""
        return read_csv(self.folder / "patches.csv")

    def __str__(self) -> str:
        table = self.areas.to_string(index=False, float_format="{:.3f}".format)
        return "\n".join([table, *self.notes, f"Map: {self.folder / 'map.html'}"])

    def _repr_html_(self) -> str:
        picture = thumbnail_address(read_image(self.folder / "map.png"), _SHOWN_SIDE)
        notes = "".join(f"<p>{html.escape(note)}</p>" for note in self.notes)
        table = self.areas.to_html(index=False, float_format="{:.3f}".format)
        return f'<img src="{picture}" alt="The slide and its classes">{table}{notes}'


@dataclass(frozen=True)
class SlideMaps:
    """A folder with a map's folder for each slide, and `summary.csv`.

    Attributes:
        notes: Warnings that hold for every map.
        problems: The slides that could not be mapped.
    """

    folder: Path
    notes: tuple[str, ...] = ()
    problems: tuple[Problem, ...] = ()

    def __fspath__(self) -> str:
        return str(self.folder)

    @property
    def summary(self) -> pd.DataFrame:
        """A row for each slide that was mapped: its folder, its tissue, and each class's share."""
        return read_csv(self.folder / SUMMARY, text=("slide", "folder", "prediction", "reason"))

    def __getitem__(self, name: str) -> SlideMap:
        return SlideMap(self.folder / name)

    def __str__(self) -> str:
        table = self.summary.to_string(index=False, float_format="{:.3f}".format)
        return "\n".join([table, *self.notes, f"Maps: {self.folder}"])

    def _repr_html_(self) -> str:
        remarks = [*self.notes, *(f"Failed: {problem}" for problem in self.problems)]
        table = self.summary.to_html(index=False, float_format="{:.3f}".format)
        return table + "".join(f"<p>{html.escape(remark)}</p>" for remark in remarks)


def write_map(
    out: Path,
    slide: Slide,
    mapped: PatchMap,
    notes: Sequence[str],
    known: Sequence[Region] = (),
    *,
    measurements: bool = False,
) -> None:
    """Writes a map's files.

    Args:
        out: The folder.
        slide: The open slide.
        mapped: Its answers.
        notes: Sentences to show with both pictures.
        known: The regions of the slide's annotation file.
        measurements: Give the GeoJSON a tile for each patch too.
    """
    write_csv(_areas(mapped), out / "areas.csv")
    write_csv(_patches(mapped), out / "patches.csv")
    features = list(map_objects(mapped, slide.origin, tiles=measurements))
    collection = {"type": "FeatureCollection", "features": features}
    write_text(out / "regions.geojson", json.dumps(collection))
    name = slide.path.name
    write_text(out / "map.html", viewer_page(name, notes, slide, mapped, known))
    with aside(out / "map.png") as partial, style.context("default"):
        outlines = [region.outline for region in known]
        map_figure("\n".join([name, *notes]), slide, mapped, outlines).savefig(partial)


def _areas(mapped: PatchMap) -> pd.DataFrame:
    names, outlines = list(mapped.classes), list(mapped.outlines)
    masks = [mapped.labels == number for number in range(len(names))]
    if mapped.unfamiliar.any():
        names, masks = [*names, UNFAMILIAR], [*masks, mapped.unfamiliar]
        outlines.append(mapped.outline(mapped.unfamiliar))
    area = shapely.area(outlines) * (mapped.mpp / 1000) ** 2
    columns = {
        "class": names,
        "patches": [mask.sum() for mask in masks],
        "area_mm2": area,
        "share": area / area.sum(),
        "review_share": [(mapped.review & mask).sum() / max(1, mask.sum()) for mask in masks],
    }
    if mapped.positive is not None:
        columns["positive_share"] = [(mapped.positive & m).sum() / max(1, m.sum()) for m in masks]
    return pd.DataFrame(columns)


def _patches(mapped: PatchMap) -> pd.DataFrame:
    tissue = mapped.tissue
    y, x = np.rint(np.multiply(np.nonzero(tissue), mapped.side)).astype(int)
    columns = zip(
        map(probability_column, mapped.classes), mapped.probabilities[tissue].T, strict=True
    )
    table = pd.DataFrame({"x": x, "y": y, **dict(columns), "review": mapped.review[tissue]})
    table["unfamiliar"] = mapped.unfamiliar[tissue]
    optional = {"attention": mapped.attention, "positive": mapped.positive}
    return table.assign(**{name: a[tissue] for name, a in optional.items() if a is not None})
