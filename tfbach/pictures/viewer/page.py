"""Writes the viewer's page, which holds its own scripts, pixels and answers."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import shapely
from matplotlib import colormaps
from matplotlib.colors import to_hex

from tfbach.evaluation.colours import GREY, RED, class_colours
from tfbach.evaluation.inline import jpeg_address
from tfbach.evaluation.patch_map import PatchMap
from tfbach.imaging.regions import Region
from tfbach.imaging.slides import Slide
from tfbach.pictures.map_figure import ATTENTION_COLOURS, ATTENTION_RANGE, TINT
from tfbach.pictures.viewer.tiles import TILE, Tiles

TELLING_PATCHES = 6
_PATCH_SIDE = 192
_INCLUDED = ("leaflet/leaflet.css", "leaflet/leaflet.js", "viewer.css", "viewer.js")


def viewer_page(
    title: str, notes: Sequence[str], slide: Slide, mapped: PatchMap, known: Sequence[Region]
) -> str:
    """Returns the text of `map.html`.

    Args:
        title: The slide's name.
        notes: Its answer, and any warnings.
        slide: The open slide.
        mapped: Its answers.
        known: The regions of its annotation file.
    """
    count, colours = len(mapped.classes), class_colours(mapped.classes)
    telling = [mapped.most_telling(number, TELLING_PATCHES) for number in range(count)]
    tiles, tissue = Tiles(slide, mapped, [cell for own in telling for cell in own]), mapped.tissue
    attention = None if mapped.attention is None else mapped.attention[tissue] * tissue.sum()
    data = {
        "size": mapped.size,
        "side": mapped.side,
        "mpp": mapped.mpp,
        "shape": tissue.shape,
        "classes": mapped.classes,
        "colours": colours,
        "grey": GREY,
        "red": RED,
        "positive": None
        if mapped.positive is None
        else mapped.positive[tissue].astype(int).tolist(),
        "ramp": [to_hex(colour) for colour in colormaps[ATTENTION_COLOURS](np.linspace(0, 1, 32))],
        "attentionRange": ATTENTION_RANGE,
        "cells": np.flatnonzero(tissue).tolist(),
        "labels": mapped.labels[tissue].tolist(),
        "percent": np.rint(100 * mapped.probabilities[tissue]).astype(int).tolist(),
        "review": mapped.review[tissue].astype(int).tolist(),
        "attention": None if attention is None else attention.astype(float).round(2).tolist(),
        "outlines": [_outline(region) for region in known],
        "tile": TILE,
        "zooms": [-tiles.coarsest, -tiles.finest],
        "tiles": tiles.addresses,
    }

    def patch(number: int, row: int, col: int) -> dict[str, Any]:
        corner, axes = np.array([col, row]) * mapped.side, np.eye(2) * mapped.side / _PATCH_SIDE
        picture = jpeg_address(slide.window(corner, axes, (_PATCH_SIDE, _PATCH_SIDE)))
        probability = mapped.probabilities[row, col, number]
        return {"row": row, "col": col, "picture": picture, "probability": probability}

    pages = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    return pages.get_template("map.html").render(
        title=title,
        notes=notes,
        data=data,
        shares=[np.mean(mapped.labels[tissue] == number) for number in (*range(count), -1)],
        telling=[[patch(number, *cell) for cell in own] for number, own in enumerate(telling)],
        tint=TINT,
        detail=[mapped.mpp * 2**level for level in (tiles.complete, tiles.finest)],
        files={name: Path(__file__).parent.joinpath(name).read_text("utf-8") for name in _INCLUDED},
    )


def _outline(region: Region) -> dict[str, Any]:
    rings = shapely.get_rings(shapely.get_parts(shapely.simplify(region.outline, 1)))
    return {
        "label": region.label or "No label",
        "rings": [shapely.get_coordinates(ring).round().tolist() for ring in rings],
    }
