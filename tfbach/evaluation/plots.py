"""The report's plots, as matplotlib figures that need no pyplot and no display."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from tfbach.evaluation.colours import BLUE, GREY, INK, RED, class_colours
from tfbach.evaluation.confidence import accuracy_of_the_rest, confidences
from tfbach.evaluation.contrasts import Contrast, carcinoma_classes
from tfbach.evaluation.inline import ShownFigure
from tfbach.evaluation.metrics import confusion_counts

_DASHES = ("-", "--", ":", "-.")
_LONGEST_NAME = 24
_LONGEST_TITLE = 90


def confusion_figure(scored: pd.DataFrame, classes: Sequence[str]) -> Figure:
    """Draws counts by label and prediction, shaded by their share of the label's row."""
    counts = confusion_counts(scored, classes)
    shares = counts / counts.sum(axis=1, keepdims=True).clip(min=1)
    names = short_names(classes)
    longest, many = max(map(len, names)), len(names) > 8
    side = 3.4 + 0.2 * len(names) + 0.075 * longest

    figure = ShownFigure(figsize=(side, side), layout="tight")
    axes = figure.add_subplot(aspect="equal")
    edges = np.arange(len(names) + 1) - 0.5
    # The scale starts below zero so that empty cells still show against the page.
    axes.pcolormesh(edges, edges, shares, cmap="Purples", vmin=-0.1, vmax=1, edgecolors="w", lw=1)
    axes.invert_yaxis()
    for row, column in np.argwhere(counts if many else counts >= 0):
        axes.text(
            column,
            row,
            str(counts[row, column]),
            color="white" if shares[row, column] > 0.6 else INK,
            size=9 if many else 12,
            ha="center",
            va="center",
            in_layout=False,
        )
    slanted: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    crowded = longest * len(names) > 36
    axes.set_xticks(range(len(names)), names, parse_math=False, **(slanted if crowded else {}))
    axes.set_yticks(range(len(names)), names, parse_math=False)
    axes.set(xlabel="Prediction", ylabel="Label")
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    return figure


class Curve(NamedTuple):
    """One ROC curve, and how it is drawn."""

    name: str
    contrast: Contrast
    colour: str
    dashes: str = "-"


def roc_figure(
    scored: pd.DataFrame, classes: Sequence[str], positive: Sequence[str] = ()
) -> Figure:
    """Draws each class's ROC curve, and carcinoma's. A dot marks the actual predictions.

    Two classes have one curve: that of the `positive` class, or else of the second. An operating
    point's answers, in the column `positive`, are marked by a diamond.
    """
    styles = zip(short_names(classes), classes, class_colours(classes), strict=True)
    curves: dict[tuple[str, ...], Curve] = {
        (label,): Curve(name, Contrast.of(scored, [label]), colour, _DASHES[i // 6 % len(_DASHES)])
        for i, (name, label, colour) in enumerate(styles)
        if len(classes) > 2 or label == (positive or classes)[-1]
    }
    for name, group in (("Carcinoma", carcinoma_classes(classes)), ("Positive", positive)):
        if group:
            curve = Curve(name, Contrast.of(scored, group), INK, "--" if name[0] == "C" else ":")
            curves.setdefault(tuple(sorted(group)), curve)
    figure = curves_figure(list(curves.values()))
    actual = scored["label"].isin(positive)
    if actual.nunique() == 2:
        rates = [scored["positive"][rows].mean() for rows in (~actual, actual)]
        figure.axes[0].plot(*rates, "D", color=INK, mec="white", ms=8, zorder=4)
    return figure


def curves_figure(curves: Sequence[Curve]) -> Figure:
    """Draws the ROC curves that are defined, each with its AUC in the legend."""
    beside = len(curves) > 6
    figure = ShownFigure(figsize=(8.4, 5.4) if beside else (4.8, 4.8), layout="tight")
    axes = figure.add_subplot()
    axes.plot([0, 1], [0, 1], color=GREY, lw=0.8, ls=":")
    lines, names = [], []
    for name, contrast, colour, dashes in curves:
        if contrast.actual.all() or not contrast.actual.any():
            continue
        lines += axes.plot(*(rates := contrast.roc()), color=colour, ls=dashes, lw=1.6)
        names.append(f"{name} (AUC {np.trapezoid(*rates[::-1]):.3f})")
        called = [contrast.called[rows].mean() for rows in (~contrast.actual, contrast.actual)]
        axes.plot(*called, "o", color=colour, mec="white", ms=7, zorder=3)
    if lines:
        # Names are passed explicitly, as matplotlib omits a line whose label starts with _.
        legend = axes.legend(
            lines,
            names,
            loc="upper left" if beside else "lower right",
            bbox_to_anchor=(1.02, 1) if beside else None,
            fontsize=9,
            edgecolor="none",
        )
        legend.set_in_layout(beside)
        for text in legend.get_texts():
            text.set_parse_math(False)
    axes.set(xlabel="1 − specificity", ylabel="Sensitivity", xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    _lighten(axes)
    return figure


def history_figure(history: pd.DataFrame) -> Figure:
    """Draws loss and accuracy by epoch, with one line a fold for training and for validation."""
    folds = [rows for _, rows in history.groupby("fold")]
    style = {"lw": 1.8} if len(folds) == 1 else {"lw": 1.0, "alpha": 0.6}

    figure = ShownFigure(figsize=(9.6, 3.4), layout="tight")
    for axes, name in zip(figure.subplots(1, 2), ("loss", "accuracy"), strict=True):
        sides = {}
        for side, column, colour in (
            ("Training", name, BLUE),
            ("Validation", f"val_{name}", RED),
        ):
            if column not in history or history[column].isna().all():
                continue
            for rows in folds:
                # A dot marks the last epoch, so that a fold of one epoch is visible too.
                [sides[side]] = axes.plot(
                    rows["epoch"], rows[column], "o-", markevery=[-1], ms=4, color=colour, **style
                )
        axes.set(xlabel="Epoch", ylabel=name.capitalize())
        axes.margins(y=0.1)
        axes.set_ylim(0, 1.03 if name == "accuracy" else None)
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
        _lighten(axes)
        if name == "accuracy" and sides:
            axes.legend(sides.values(), sides, loc="lower right", fontsize=9, edgecolor="none")
    return figure


def confidence_figure(scored: pd.DataFrame, classes: Sequence[str]) -> Figure:
    """Draws reliability before and after calibration, and accuracy against the share reviewed."""
    figure = ShownFigure(figsize=(9.6, 4), layout="tight")
    reliability, review = figure.subplots(1, 2)
    reliability.plot([0, 1], [0, 1], color=GREY, lw=0.8, ls=":")
    for when, confidence in confidences(scored, classes).items():
        bins, colour = confidence.reliability(), BLUE if when == "after" else RED
        points = bins["confidence"], bins["accuracy"]
        reliability.plot(*points, color=colour, lw=1.2, label=f"{when.capitalize()} calibration")
        reliability.scatter(*points, 12 + 300 * bins["n"] / len(scored), colour, clip_on=False)
    reliability.legend(loc="upper left", fontsize=9, edgecolor="none")
    reliability.set(xlabel="Probability of the prediction", ylabel="Accuracy")

    rest, kept = accuracy_of_the_rest(scored, classes), scored[~scored["review"]]
    review.plot(np.arange(len(rest)) / len(rest), rest, color=BLUE, lw=1.6)
    if len(kept):
        flagged = 1 - len(kept) / len(scored), kept["label"].eq(kept["prediction"]).mean()
        review.plot(*flagged, "o", color=INK, label="As marked")
        review.legend(loc="lower left", fontsize=9, edgecolor="none")
    review.set(xlabel="Share sent to review", ylabel="Accuracy on the rest")
    for axes in (reliability, review):
        axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.04))
        _lighten(axes)
    return figure


def _lighten(axes: Axes) -> None:
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[:].set_color(GREY)
    axes.tick_params(color=GREY, labelsize=9)


def short_title(line: str) -> str:
    """Shortens a title to fit above a figure. It keeps the end, where a path has its file name."""
    return line if len(line) <= _LONGEST_TITLE else f"…{line[-_LONGEST_TITLE:]}"


def short_names(classes: Sequence[str]) -> list[str]:
    """Returns one-line names that fit an axis, numbered if shortening made two the same."""
    half = _LONGEST_NAME // 2
    names = ["".join(c if c.isprintable() else " " for c in name) for name in classes]
    names = [n if len(n) <= _LONGEST_NAME else f"{n[:half]}…{n[1 - half :]}" for n in names]
    if len(set(names)) < len(names):
        return [f"{number}. {name}" for number, name in enumerate(names, start=1)]
    return names
