"""The colour of each class, which is the same in maps, plots and QuPath."""

from collections.abc import Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_hex

from tfbach.cohort.labels import label_key

# Okabe and Ito's colours, which stay distinct with every common kind of colour blindness.
GREEN, BLUE, YELLOW, RED = "#009e73", "#0072b2", "#f0c800", "#d55e00"
PINK, SKY, ORANGE = "#cc79a7", "#56b4e9", "#e69f00"
INK, GREY = "#241f2e", "#a9a3b4"

# These colours carry a meaning, so no class of another name takes them.
_MEANINGS = {
    GREEN: ("normal", "healthy", "negative"),
    BLUE: ("benign",),
    YELLOW: ("insitu", "dcis"),
    RED: ("invasive", "carcinoma", "malignant", "cancer", "tumor", "tumour", "idc", "positive"),
}
_SPARE = (PINK, SKY, ORANGE, "#332288", "#882255", "#999933", "#44aa99", "#663300")


def class_colours(classes: Sequence[str]) -> list[str]:
    """Returns a colour for each class. Normal is green, benign blue, in situ yellow, invasive red.

    The colours do not depend on the order of the classes.
    """
    keys, colours = [label_key(name) for name in classes], {}
    for colour, names in _MEANINGS.items():
        if first := next((name for name in names if name in keys), None):
            colours[first] = colour
    rest = sorted(set(keys) - set(colours))
    many = map(to_hex, colormaps["turbo"](np.linspace(0.05, 0.95, len(rest))))
    colours |= zip(rest, _SPARE if len(rest) <= len(_SPARE) else many, strict=False)
    return [colours[key] for key in keys]
