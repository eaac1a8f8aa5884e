"""`map.png`: a slide's tissue under its classes, with a scale bar."""

from collections.abc import Sequence
from math import ceil, floor, log10
from typing import Any

import numpy as np
import shapely
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LogNorm, to_rgba
from matplotlib.figure import Figure
from matplotlib.patches import Patch, PathPatch, Rectangle
from matplotlib.path import Path
from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar
from PIL import Image, ImageEnhance
from scipy import ndimage
from shapely.geometry.base import BaseGeometry

from tfbach.evaluation.colours import GREY, INK, class_colours
from tfbach.evaluation.patch_map import PatchMap
from tfbach.evaluation.plots import short_names, short_title
from tfbach.imaging.shapes import scaled_size
from tfbach.imaging.slides import Slide
from tfbach.pictures.fonts import legible

DPI = 120
TINT = 0.35
# Attention is drawn as a multiple of an even share, from the first of these to the second.
ATTENTION_RANGE = (1, 100)
ATTENTION_COLOURS = "viridis"

_INCHES = 15
_MOST_PIECES = 8
# Tissue that fills less than this share of its bounding box is drawn piece by piece.
_SPARSE = 0.12
_REVIEW: dict[str, Any] = {"fill": False, "hatch": "/", "edgecolor": to_rgba(INK, 0.55), "lw": 0}

Box = tuple[float, float, float, float]  # Left, top, right and bottom, in the slide's pixels.


def map_figure(title: str, slide: Slide, mapped: PatchMap, known: Sequence[BaseGeometry]) -> Figure:
    """Draws the tissue beside its classes and any attention. Far-apart pieces each get a panel.

    Args:
        title: The slide, and any warning.
        slide: The open slide.
        mapped: Its answers.
        known: The outlines of its annotation file.
    """
    pieces, layers = _pieces(mapped), ["Classes"] + ["Attention"] * (mapped.attention is not None)
    whole = (*np.min(pieces, axis=0)[:2], *np.max(pieces, axis=0)[2:])
    panels = [(whole, "Tissue", "Tissue")] + [
        (box, layer, f"{number}. " * (len(pieces) > 1) + layer)
        for number, box in enumerate(pieces, start=1)
        for layer in layers
    ]
    cols = len(panels) if len(panels) <= 3 else 3 if len(panels) <= 9 else 4
    rows, aspect = ceil(len(panels) / cols), np.median([(b - t) / (r - x) for x, t, r, b in pieces])
    height = rows * (0.4 + _INCHES / cols * np.clip(aspect, 0.25, 1.3)) + 1.4
    figure = Figure(figsize=(_INCHES, height), dpi=DPI, layout="constrained")
    figure.suptitle("\n".join(map(short_title, title.split("\n"))))
    areas = [*mapped.outlines, mapped.outline(mapped.unfamiliar)]
    doubtful = mapped.outline(mapped.review & ~mapped.unfamiliar)
    colours, pictures = [*class_colours(mapped.classes), GREY], {}
    for number, (box, layer, heading) in enumerate(panels, start=1):
        axes = figure.add_subplot(rows, cols, number)
        if box not in pictures:
            pictures[box] = _picture(slide, box, _INCHES * DPI // cols)
        picture = pictures[box] if layer == "Tissue" else _muted(pictures[box])
        axes.imshow(picture, extent=(box[0], box[2], box[3], box[1]))
        if layer == "Classes":
            for area, colour in zip(areas, colours, strict=True):
                _draw(axes, area, facecolor=to_rgba(colour, TINT), edgecolor=colour, lw=1.2)
            _draw(axes, doubtful, **_REVIEW)
        elif layer == "Attention":
            _draw_attention(axes, mapped, with_scale=number == len(panels))
        elif len(pieces) > 1:
            _draw_boxes(axes, pieces)
        for outline in known:
            _draw(axes, outline, fill=False, edgecolor=INK, lw=1.2, ls="--")
        _draw_scale_bar(axes, (box[2] - box[0]) * mapped.mpp, mapped.mpp)
        axes.set(xticks=[], yticks=[], xlim=box[::2], ylim=box[:0:-2], title=heading)
    names = [*short_names(mapped.classes), "Unfamiliar: no diagnosis"]
    legend = [(Patch(fc=to_rgba(c, 0.6), ec=c), n) for c, n in zip(colours, names, strict=True)]
    legend = legend[: -1 if areas[-1].is_empty else None]
    legend += [(Patch(fill=False, hatch="///", ec=INK, lw=0), "For review")] * (
        not doubtful.is_empty
    )
    legend += [(Patch(fill=False, ec=INK, ls="--"), "Known outline")] * bool(known)
    figure.legend(*zip(*legend, strict=True), loc="outside lower center", ncols=7, frameon=False)
    return legible(figure)


def _pieces(mapped: PatchMap) -> list[Box]:
    """Returns a box around all the tissue or, if that would be mostly glass, around each piece."""
    rows, cols = np.nonzero(mapped.tissue)
    is_sparse = len(rows) < _SPARSE * (np.ptp(rows) + 1) * (np.ptp(cols) + 1)
    pieces, reach = mapped.tissue.astype(int), 5
    while is_sparse:
        near, count = ndimage.label(ndimage.maximum_filter(mapped.tissue, reach))
        pieces, reach, is_sparse = near * mapped.tissue, ceil(1.5 * reach), count > _MOST_PIECES
    boxes = []
    for down, across in ndimage.find_objects(pieces):
        box = np.array([across.start - 0.5, down.start - 0.5, across.stop + 0.5, down.stop + 0.5])
        boxes.append(tuple(np.clip(box * mapped.side, 0, mapped.size[::-1] * 2).tolist()))
    return boxes


def _picture(slide: Slide, box: Box, max_side: int) -> np.ndarray:
    height, width = box[3] - box[1], box[2] - box[0]
    size = scaled_size((ceil(height), ceil(width)), min(1, max_side / max(height, width)))
    return slide.window(np.array(box[:2]), np.diag([width / size[1], height / size[0]]), size)


def _muted(picture: np.ndarray) -> np.ndarray:
    """Takes most of the colour out, since yellow over eosin's pink would pass for orange."""
    return np.asarray(ImageEnhance.Color(Image.fromarray(picture)).enhance(0.25))


def _draw(axes: Axes, area: BaseGeometry, **style: Any) -> None:
    rings = shapely.get_rings(shapely.get_parts(shapely.orient_polygons(area)))
    if len(rings):
        paths = (Path(shapely.get_coordinates(ring), closed=True) for ring in rings)
        axes.add_artist(PathPatch(Path.make_compound_path(*paths), **style))


def _draw_attention(axes: Axes, mapped: PatchMap, *, with_scale: bool) -> None:
    assert mapped.attention is not None
    scale = ScalarMappable(LogNorm(*ATTENTION_RANGE, clip=True), ATTENTION_COLOURS)
    times = np.maximum(mapped.attention * mapped.tissue.sum(), 1e-9)
    heat = scale.to_rgba(times)
    heat[..., 3] = mapped.tissue * (0.1 + 0.55 * np.sqrt(scale.norm(times)))
    bottom, right = np.multiply(times.shape, mapped.side)
    axes.imshow(heat, extent=(0, right, bottom, 0), interpolation="nearest")
    if with_scale:
        axes.figure.colorbar(scale, ax=axes, shrink=0.7, label="Times an even share", format="%g")


def _draw_boxes(axes: Axes, boxes: Sequence[Box]) -> None:
    for number, (left, top, right, bottom) in enumerate(boxes, start=1):
        axes.add_artist(Rectangle((left, top), right - left, bottom - top, fill=False, ec=INK))
        axes.text(right, top, f" {number}", va="top", in_layout=False)


def _draw_scale_bar(axes: Axes, microns: float, mpp: float) -> None:
    power = 10 ** floor(log10(microns / 4))
    length = max(n * power for n in (1, 2, 5) if n * power <= microns / 4 * 1.001)
    label = f"{length / 1000:g} mm" if length >= 1000 else f"{length:g} µm"
    thickness = microns / mpp / 150
    bar = AnchoredSizeBar(
        axes.transData, length / mpp, label, "lower left", 0.3, size_vertical=thickness
    )
    bar.patch.set(alpha=0.8, lw=0)
    axes.add_artist(bar)
