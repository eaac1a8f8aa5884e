"""`report.html`: a model's test figures, their uncertainty, plots and worst mistakes."""

import datetime
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jinja2
import numpy as np
import pandas as pd
from matplotlib import style

from tfbach.errors import TfbachError
from tfbach.evaluation.cautions import cautions
from tfbach.evaluation.embeddings import Embeddings
from tfbach.evaluation.inline import figure_svg, svg_address, thumbnail_address
from tfbach.evaluation.mistakes import mistakes
from tfbach.evaluation.plots import (
    confidence_figure,
    confusion_figure,
    history_figure,
    roc_figure,
    short_names,
)
from tfbach.evaluation.uncertainty import RESAMPLES

MISTAKES_SHOWN = 8

Thumbnail = Callable[[str], np.ndarray]

# For each kind of split: its name, whether it calls for caution, and what it means for the figures.
_SPLITS = {
    "patients": (
        "Patients kept apart",
        False,
        "No known patient is in both the training and the test data, so the figures estimate "
        "accuracy on new patients from the same source. Accuracy may be lower at another "
        "laboratory or scanner.",
    ),
    "sites": (
        "Each site held out in turn",
        False,
        "Every sample was scored by a model that had seen nothing from its site, so the figures "
        "estimate accuracy at a new site.",
    ),
    "given": (
        "The cohort’s own split",
        False,
        "The figures estimate accuracy on new patients as far as that split keeps patients apart.",
    ),
    "slides": (
        "Slides kept whole",
        True,
        "A patient with several slides may be in both the training and the test data. Such "
        "leakage overstates accuracy on new patients. Add a patient column or set patient_pattern.",
    ),
    "neighbours": (
        "Neighbouring files kept together",
        True,
        "Files with neighbouring names are often one case, but that is a guess. A patient may be "
        "in both the training and the test data. Such leakage overstates accuracy on new patients. "
        "Add a patient column or set patient_pattern.",
    ),
    "random": (
        "Random split",
        True,
        "A random split overstates accuracy on new patients: one patient’s samples are in both "
        "the training and the test data (leakage), which rewards the model for recognising that "
        "patient’s tissue and stain. Use these figures only to compare with work that was split "
        "in the same way.",
    ),
    "external": (
        "A separate cohort",
        False,
        "The model was not trained on these samples. The figures estimate accuracy on new "
        "patients as far as this cohort shares none with the one used for training.",
    ),
}


def report_figures(
    metrics: Mapping[str, Any],
    scored: pd.DataFrame,
    classes: Sequence[str],
    history: pd.DataFrame | None,
    embeddings: Embeddings | None = None,
) -> dict[str, str]:
    """Returns the report's plots as SVG text, by name.

    Args:
        metrics: What `compute_metrics` returned.
        scored: The table that it was given.
        classes: In the order in which to show them.
        history: `fold,epoch,loss,accuracy,val_loss,val_accuracy`, if a model was trained.
        embeddings: Those of the cohort's samples.
    """
    figures, point = {}, metrics["operating_point"]
    # A user's own style may be dark, or send every label through TeX.
    with style.context("default"):
        if metrics["n"]:
            figures["confusion"] = confusion_figure(scored, classes)
        if metrics["auc"] is not None:
            figures["roc"] = roc_figure(scored, classes, point["classes"] if point else ())
        if metrics["review"]:
            figures["confidence"] = confidence_figure(scored, classes)
        if history is not None and history["epoch"].gt(1).any():
            figures["history"] = history_figure(history)
        if embeddings:
            figures["embeddings"] = embeddings.figure(classes)
        return {name: figure_svg(figure) for name, figure in figures.items()}


def render_page(name: str, figures: Mapping[str, str], **values: Any) -> str:
    """Returns a page from its template. It holds its own pictures, and no script."""
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    plots = {name: svg_address(svg) for name, svg in figures.items()}
    date = datetime.date.today().isoformat()
    return pages.get_template(name).render(plots=plots, date=date, resamples=RESAMPLES, **values)


def render_report(
    *,
    title: str,
    metrics: Mapping[str, Any],
    scored: pd.DataFrame,
    classes: Sequence[str],
    figures: Mapping[str, str],
    settings: Mapping[str, Any],
    thumbnail: Thumbnail,
) -> str:
    """Returns the text of `report.html`.

    Args:
        title: The page's heading.
        metrics: What `compute_metrics` returned, with `split` and `split_kind`, and any of the
            other keys of `metrics.json`.
        scored: The table that was given to `compute_metrics`, with `region` and `patches`.
        classes: In the order in which to show them.
        figures: From `report_figures`.
        settings: The run's settings, by name.
        thumbnail: Gives the RGB pixels of a sample id. Called only for the mistakes shown.
    """
    wrong = mistakes(scored, classes).to_dict("records") if len(scored) else []
    return render_page(
        "report.html",
        figures,
        title=title,
        metrics=metrics,
        cautions=cautions(metrics),
        classes=classes,
        short_names=dict(zip(classes, short_names(classes), strict=True)),
        settings=settings,
        split=_SPLITS[metrics["split_kind"]],
        mistaken=len(wrong),
        worst=[row | _picture(thumbnail, row["id"]) for row in wrong[:MISTAKES_SHOWN]],
    )


def _picture(thumbnail: Thumbnail, sample_id: str) -> dict[str, str | None]:
    try:
        return {"picture": thumbnail_address(thumbnail(sample_id)), "fault": None}
    except TfbachError as error:
        # The file may have moved since it was encoded. The report then shows the error instead.
        return {"picture": None, "fault": str(error)}
