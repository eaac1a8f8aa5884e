"""The folder that `compare` writes, and the reading of the results that it compares."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from pathlib import Path
from typing import Any, NamedTuple, Self

import pandas as pd
from matplotlib import style

from tfbach.errors import TfbachError, wrong_call
from tfbach.evaluation.colours import class_colours
from tfbach.evaluation.comparison import differences
from tfbach.evaluation.contrasts import Contrast, carcinoma_classes
from tfbach.evaluation.inline import figure_svg
from tfbach.evaluation.plots import Curve, curves_figure, short_names
from tfbach.evaluation.report import render_page
from tfbach.evaluation.severity import severities
from tfbach.files import write_text
from tfbach.phrases import counted, some
from tfbach.runs.folder import UNFINISHED
from tfbach.runs.results import TESTED, Results, shown_page, write_figures
from tfbach.runs.run import RECORD, Run
from tfbach.tables import read_csv, write_csv

DISAGREEMENTS_SHOWN = 50
_MOST_ROC_PANELS = 8


@dataclass(frozen=True)
class Comparison:
    """A folder with `comparison.json`, `disagreements.csv` and `report.html`."""

    folder: Path

    def __fspath__(self) -> str:
        return str(self.folder)

    @cached_property
    def pairs(self) -> list[dict[str, Any]]:
        """For each two `runs`, the `difference` in balanced accuracy and its `interval`."""
        return json.loads((self.folder / "comparison.json").read_bytes())["pairs"]

    def __str__(self) -> str:
        lines = ["Difference in balanced accuracy, with its 95% interval:"]
        for pair in self.pairs:
            bounds = " ({:+.3f} to {:+.3f})".format(*pair["interval"]) if pair["interval"] else ""
            lines.append(f"  {' minus '.join(pair['runs'])}: {pair['difference']:+.3f}{bounds}")
        return "\n".join([*lines, f"Report: {self.folder / 'report.html'}"])

    def _repr_html_(self) -> str:
        return shown_page(self.folder / "report.html")


class Tested(NamedTuple):
    """The test answers of a run or an evaluation, each with its `unit`, `repeat` and `content`."""

    name: str
    table: pd.DataFrame
    classes: list[str]
    settings: dict[str, Any]

    @classmethod
    def read(cls, folder: str | os.PathLike) -> Self:
        """Reads a folder. Before format 3, no units or contents were stored."""
        results, name = Results(path := Path(folder)), os.fspath(folder)
        if (path / UNFINISHED).exists() or not (path / "predictions.csv").is_file():
            raise wrong_call(f"{name}: is no finished run or evaluation. Give the --out of one.")
        if not results.metrics["n"]:
            raise wrong_call(f"{name}: has no test samples. Compare what `evaluate` gives for it.")
        run = Run.open(path) if (path / RECORD).exists() else None
        try:
            table = results.predictions
            if (path / TESTED).exists():
                facts = read_csv(path / TESTED, text=("id", "unit", "site", "content"))
            else:
                facts = (run.splits if run else table.assign(patient="")).drop_duplicates("id")
                slides = facts["id"].str.replace("#[^#]*$", "", regex=True)
                facts = facts.assign(unit=facts["patient"].mask(facts["patient"] == "", slides))
            table = table.merge(facts.filter(["id", "unit", "content"]), on="id")
        except (OSError, ValueError, KeyError) as error:
            raise TfbachError(f"{name}: has damaged tables. Restore them from a copy.") from error
        settings = run.used_settings if run else results.metrics.get("settings", {})
        settings = settings | {"trained on": run.record.data[:12]} if run else settings
        table = table.assign(repeat=table.get("repeat", 1))
        return cls(name, table, list(results.metrics["per_class"]), settings)


def paired(results: Sequence[Tested]) -> list[pd.DataFrame]:
    """Returns the tables with the first's ids and shared units, or refuses other test samples."""
    by_content = all("content" in each.table for each in results)
    tables = []
    for each in results:
        table = each.table.sort_values(["repeat", "id"])
        key = table["content" if by_content else "id"] + " " + table["label"]
        copy = table.groupby([key, "repeat"]).cumcount().astype(str)
        tables.append(table.assign(key=key + " " + copy))
    first, keys = results[0], set(tables[0]["key"])
    for each, table in zip(results[1:], tables[1:], strict=True):
        if set(each.classes) != set(first.classes):
            raise wrong_call(
                f"{first.name} has the classes {some(first.classes, 20)}, and {each.name} has "
                f"{some(each.classes, 20)}. Compare models of the same classes."
            )
        if odd := keys ^ set(table["key"]):
            both = pd.concat([tables[0], table])
            names = some(both["id"][both["key"].isin(odd)])
            raise wrong_call(
                f"{first.name} and {each.name} were tested on different samples: only one of them "
                f"has {counted(len(odd), 'sample')} or their labels ({names}). "
                "Train both with the same data, seed and split, or `evaluate` both on one cohort."
            )
    # Where the runs know of different patients, the coarsest units are the safe ones.
    ids, units = (
        table.drop_duplicates("key").set_index("key")[column]
        for table, column in (
            (tables[0], "id"),
            (min(tables, key=lambda t: t["unit"].nunique()), "unit"),
        )
    )
    return [t.assign(id=t["key"].map(ids), unit=t["key"].map(units)) for t in tables]


def write_comparison(
    out: Path, results: Sequence[Tested], tables: Sequence[pd.DataFrame], seed: int
) -> None:
    """Writes the figures, the samples on which the models disagree, and the report."""
    names, classes = [each.name for each in results], results[0].classes
    figures, pairs = differences(tables, classes, seed)
    once = [table.drop_duplicates("id").set_index("id") for table in tables]
    answers = pd.DataFrame({n: table["prediction"] for n, table in enumerate(once)}).loc[
        once[0].index
    ]
    for pair, (a, b) in zip(pairs, combinations(range(len(names)), 2), strict=True):
        pair |= {
            "runs": [names[a], names[b]],
            "disagreements": int((answers[a] != answers[b]).sum()),
        }
    named = answers.rename(columns=lambda n: f"{n + 1}. {names[n]}")
    disagreeing = once[0][["label", "unit"]].join(named)[answers.nunique(axis=1) > 1].reset_index()
    every = dict.fromkeys(name for each in results for name in each.settings)
    values = {name: [each.settings.get(name) for each in results] for name in every}
    summary = {
        "n": len(answers),
        "units": tables[0]["unit"].nunique(),
        "runs": [{"run": name} | own for name, own in zip(names, figures, strict=True)],
        "pairs": pairs,
        "settings": {n: own for n, own in values.items() if any(v != own[0] for v in own)},
    }
    subjects = _roc_subjects(classes)
    with style.context("default"):
        plots = {
            f"roc-{number}": figure_svg(_roc(tables, names, group))
            for number, group in enumerate(subjects.values(), start=1)
        }
    shown = disagreeing.head(DISAGREEMENTS_SHOWN).to_numpy().tolist()
    page = render_page(
        "comparison.html",
        plots,
        title=out.resolve().name,
        summary=summary,
        subjects=list(subjects),
        disagreeing=len(disagreeing),
        shown=shown,
    )
    write_csv(disagreeing, out / "disagreements.csv")
    write_figures(plots, out)
    write_text(out / "report.html", page)
    write_text(out / "comparison.json", json.dumps(summary, indent=2, allow_nan=False) + "\n")


def _roc_subjects(classes: Sequence[str]) -> dict[str, list[str]]:
    order = sorted(classes, key=severities(classes).__getitem__)
    subjects = {"Carcinoma": carcinomas} if (carcinomas := carcinoma_classes(classes)) else {}
    return subjects | {
        name: [name] for name in (order[1:] if len(order) == 2 else order[:_MOST_ROC_PANELS])
    }


def _roc(tables: Sequence[pd.DataFrame], names: Sequence[str], positive: Sequence[str]) -> Any:
    shown = short_names([f"{n}. {Path(name).name}" for n, name in enumerate(names, start=1)])
    colours = class_colours([f"{n:03}" for n in range(len(names))])
    contrasts = [Contrast.of(table, positive) for table in tables]
    return curves_figure(list(map(Curve, shown, contrasts, colours)))
