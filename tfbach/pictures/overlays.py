"""The picture of an explanation: each patch's contribution, over the tissue."""

import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.collections import PolyCollection
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from tfbach.evaluation.plots import short_names, short_title
from tfbach.pictures.fonts import legible

# A tint leaves the tissue readable, and a patch's frame shows its colour at full strength.
_TINT = 0.35
_MOST_FRAMES = 200
_CORNERS = np.array([(0, 0), (1, 0), (1, 1), (0, 1)])


def explanation_figure(
    title: str,
    name: str,
    picture: np.ndarray,
    extent: tuple[float, float],
    contributions: np.ndarray,
) -> Figure:
    """Draws a sample beside each patch's contribution to a class, both cropped to the patches.

    Args:
        title: The sample and its answer.
        name: The class that is explained.
        picture: RGB pixels.
        extent: The picture's height and width, in patches.
        contributions: `(rows, cols)`, in log-odds. NaN where there is no patch.
    """
    cells = np.argwhere(~np.isnan(contributions))
    (top, left), (bottom, right) = cells.min(axis=0), np.minimum(cells.max(axis=0) + 1, extent)
    height = 1.6 + min(7.0, max(1.0, 6.8 * (bottom - top) / (right - left)))
    figure = Figure(figsize=(14, height), layout="constrained")
    figure.suptitle("\n".join(map(short_title, title.split("\n"))))
    plain, marked = figure.subplots(1, 2)

    values = np.nan_to_num(contributions)
    most = float(np.abs(values).max()) or 1.0
    scale, strength = ScalarMappable(Normalize(-most, most), "RdBu_r"), np.abs(values) / most
    heat = scale.to_rgba(values)
    heat[..., 3] = _TINT * np.sqrt(strength)
    for axes in (plain, marked):
        axes.imshow(picture, extent=(0, extent[1], extent[0], 0))
    marked.imshow(heat, extent=(0, values.shape[1], len(values), 0), interpolation="nearest")
    strong = cells[np.argsort(strength[*cells.T])[-_MOST_FRAMES:]]
    strong = strong[strength[*strong.T] > 0.15]
    frames = np.minimum(strong[:, None, ::-1] + _CORNERS, (right, bottom)) + 0.03 - 0.06 * _CORNERS
    colours = scale.to_rgba(values[*strong.T])
    width = float(np.clip(24 / max(bottom - top, right - left), 1, 3))
    marked.add_collection(PolyCollection(list(frames), fc="none", ec=colours, lw=width))
    for axes in (plain, marked):
        axes.set(xticks=[], yticks=[], xlim=(left, right), ylim=(bottom, top))
    bar = figure.colorbar(scale, ax=[plain, marked], location="bottom", shrink=0.5, aspect=40)
    bar.set_label(
        f"Log-odds that a patch adds against (blue) or for (red) {short_names([name])[0]}"
    )
    return legible(figure)
