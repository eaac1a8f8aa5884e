"""Scored predictions and their report, as a run and an evaluation both keep them."""

from __future__ import annotations

import html
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from tfbach.cohort.sample import Sample
from tfbach.config import Settings
from tfbach.errors import Problem, TfbachError
from tfbach.evaluation.cautions import cautions
from tfbach.evaluation.colour_baseline import ColourBaseline
from tfbach.evaluation.operating_point import OperatingPoint
from tfbach.evaluation.predictions import Answers, prediction_table, probability_column
from tfbach.evaluation.severity import is_ordered, severities
from tfbach.files import write_text
from tfbach.formats import current_metrics
from tfbach.imaging.grids import Tiling
from tfbach.tables import read_csv, write_csv

if TYPE_CHECKING:
    from tfbach.evaluation.embeddings import Embeddings

# Each test sample's resampling unit, site and content, by which `compare` pairs them.
TESTED = "test_samples.csv"
_OF_POINT = ("sensitivity", "specificity")


@dataclass(frozen=True)
class Results:
    """A folder with `predictions.csv`, `metrics.json` and `report.html`.

    Attributes:
        problems: Just after `evaluate`, the samples that could not be read.
    """

    folder: Path
    problems: tuple[Problem, ...] = field(default=(), repr=False)

    def __fspath__(self) -> str:
        return str(self.folder)

    @cached_property
    def metrics(self) -> dict[str, Any]:
        """The contents of `metrics.json`."""
        path = self.folder / "metrics.json"
        try:
            return current_metrics(json.loads(path.read_bytes()))
        except (OSError, ValueError, TypeError) as error:
            raise TfbachError(f"{path}: is missing or damaged. Restore it from a copy.") from error

    @property
    def predictions(self) -> pd.DataFrame:
        """One row for each test sample."""
        text = ("id", "label", "prediction", "patient", "reason")
        return read_csv(self.folder / "predictions.csv", text=text)

    @property
    def report(self) -> Path:
        """The self-contained report."""
        return self.folder / "report.html"

    def __str__(self) -> str:
        metrics = self.metrics
        if not metrics["n"]:
            figures = "No samples were tested, so there is no test figure."
        else:
            figures = (
                f"Accuracy {self._figure('accuracy')} and balanced accuracy "
                f"{self._figure('balanced_accuracy')} on {metrics['n']} test samples."
            )
        lines = [figures, metrics["split"], *metrics["notes"]]
        if review := metrics["review"]:
            rest = review["accuracy_unflagged"]
            lines.insert(
                1,
                f"{review['share']:.0%} of the test answers are marked for review"
                + ("." if rest is None else f", and accuracy on the rest is {rest:.3f}."),
            )
        if (point := metrics.get("operating_point")) and metrics["n"]:
            reached = (f"{n} {point[n]:.3f}" for n in _OF_POINT if point[n] is not None)
            lines.insert(1, f"At the operating point: {' and '.join(reached)}.")
        if few := metrics.get("few_samples"):
            lines.insert(1, few)
        lines[1:1] = cautions(metrics).values()
        if seen := metrics.get("seen_patients"):
            lines.append(
                f"Apart from those, accuracy {seen['accuracy']:.3f} on {seen['n']} samples of "
                "patients that the model has seen."
            )
        return "\n".join([*lines, f"Report: {self.report}"])

    def _figure(self, name: str) -> str:
        bounds = self.metrics["intervals"].get(name)
        interval = " (95% interval {:.3f} to {:.3f})".format(*bounds) if bounds else ""
        return f"{self.metrics[name]:.3f}{interval}"

    def _repr_html_(self) -> str:
        return shown_page(self.report)


def shown_page(path: Path) -> str:
    """Returns a page as a notebook shows it."""
    page = html.escape(path.read_text(encoding="utf-8"))
    return f'<iframe sandbox srcdoc="{page}" style="width:100%;height:42em;border:0"></iframe>'


def scored_table(
    samples: Sequence[Sample],
    answers: Answers,
    classes: Sequence[str],
    units: Mapping[str, str],
    tiling: Tiling,
    point: OperatingPoint | None = None,
    baseline: ColourBaseline | None = None,
) -> pd.DataFrame:
    """Returns the predictions of one fold with all that the metrics need to know of a sample."""
    ids, labels = [s.id for s in samples], [s.label for s in samples]
    table = prediction_table(ids, answers.probabilities, classes, labels)
    if point:
        table["positive"] = point.calls(answers.probabilities, classes)
    if baseline:
        table["by_colour"] = baseline.predict(samples, tiling)
    return table.assign(
        patient=[s.patient or "" for s in samples],
        unit=[units[s.id] for s in samples],
        site=[s.site or "" for s in samples],
        patches=[len(s.grid(tiling)) for s in samples],
        region=[s.on_slide for s in samples],
        review=answers.review,
        reason=answers.reasons,
        unfamiliar=answers.unfamiliar,
        fold=1,
        repeat=1,
    )


def write_results(
    out: Path,
    scored: pd.DataFrame,
    classes: Sequence[str],
    samples: Sequence[Sample],
    settings: Mapping[str, Any],
    facts: Mapping[str, Any],
    *,
    history: pd.DataFrame | None = None,
    point: OperatingPoint | None = None,
    embeddings: Embeddings | None = None,
) -> None:
    """Scores the predictions, and writes them, the metrics, the figures and the report.

    Args:
        out: The folder.
        scored: From `scored_table`.
        classes: In the model's order.
        samples: The cohort's, in the user's order. The report finds its thumbnails there.
        settings: The settings that the model used.
        facts: Further entries of `metrics.json`; at least `data`, `split` and `split_kind`.
        history: The learning curves.
        point: The model's operating point.
        embeddings: Those of the cohort's samples.
    """
    from tfbach.evaluation.inline import THUMBNAIL_SIDE
    from tfbach.evaluation.methods import methods_paragraph, model_name
    from tfbach.evaluation.metrics import compute_metrics
    from tfbach.evaluation.report import render_report, report_figures

    by_id, chosen = {sample.id: sample for sample in samples}, Settings(**settings)
    ranks = ranks_of(chosen, classes, point)
    listed = dict.fromkeys([*(sample.label for sample in samples), *classes])
    shown = sorted((name for name in listed if name in ranks), key=lambda name: ranks[name or ""])
    metrics = compute_metrics(scored, classes, seed=chosen.seed, ranks=ranks, point=point)
    changes = scored.filter(regex="^changed_").mean().dropna()
    metrics |= dict(facts) | {
        "model": model_name(settings),
        "class_order": shown,
        "classes_are_ordered": is_ordered(ranks),
        "site_prediction": embeddings and embeddings.site_prediction(),
        "robustness": {n.removeprefix("changed_"): v for n, v in changes.items()} or None,
    }
    metrics["methods"] = methods_paragraph(settings, metrics, metrics["class_order"])
    figures = report_figures(metrics, scored, metrics["class_order"], history, embeddings)
    page = render_report(
        title=out.resolve().name,
        metrics=metrics,
        scored=scored,
        classes=metrics["class_order"],
        figures=figures,
        settings=settings,
        thumbnail=lambda name: by_id[name].picture(THUMBNAIL_SIDE, Tiling.of(chosen)),
    )
    write_predictions(scored, classes, out / "predictions.csv")
    tested = scored[["id", "unit", "site"]].drop_duplicates("id")
    write_csv(tested.assign(content=[by_id[name].content for name in tested["id"]]), out / TESTED)
    write_figures(figures, out)
    write_text(out / "report.html", page)
    write_text(out / "metrics.json", json.dumps(metrics, indent=2, allow_nan=False) + "\n")


def ranks_of(
    settings: Settings, classes: Sequence[str], point: OperatingPoint | None
) -> dict[str, int]:
    """Returns the severity of each of a model's classes."""
    stated = settings.classes_in("class_order", classes)
    return severities(classes, stated, point.classes if point else ())


def write_figures(figures: Mapping[str, str], out: Path) -> None:
    """Writes each plot of a report as an SVG file."""
    for name, svg in figures.items():
        write_text(out / "figures" / f"{name}.svg", svg)


def write_predictions(scored: pd.DataFrame, classes: Sequence[str], path: Path) -> None:
    """Writes the columns of a scored table that users read."""
    columns = ["id", "label", "prediction", *map(probability_column, classes)]
    columns += ["repeat"] * (scored["repeat"].nunique() > 1)
    last = ["patient", "review", "reason", *(["positive"] if "positive" in scored else [])]
    write_csv(scored[columns + last], path)
