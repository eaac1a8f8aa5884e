"""The folder that `predict --explain` writes."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import keras
import numpy as np
import pandas as pd

from tfbach import progress
from tfbach.cohort.labels import label_key
from tfbach.cohort.sample import Sample
from tfbach.config import Settings
from tfbach.errors import wrong_call
from tfbach.evaluation.predictions import probability_column
from tfbach.extraction.grids import JoinedGrid
from tfbach.files import aside, picture_name
from tfbach.imaging.grids import tilings_of
from tfbach.inference.contributions import explainer
from tfbach.tables import write_csv

PICTURE_SIDE = 1024
_FEW_PATCHES = 4


class ExplanationRequest(NamedTuple):
    """Where to write explanations, and of which classes. With none, each predicted one."""

    folder: Path
    classes: Sequence[str]


def classes_named(name: str | None, classes: Sequence[str]) -> list[str]:
    """Returns the classes that `explain_class` stands for."""
    named = [each for each in classes if label_key(each) == label_key(name or "")]
    if name is None or named:
        return named
    if name.lower() != "all":
        raise wrong_call(f"--explain-class cannot be {name!r}. Choose all or {', '.join(classes)}.")
    return list(classes)


def write_explanations(
    request: ExplanationRequest,
    subjects: Sequence[tuple[Sample, JoinedGrid]],
    table: pd.DataFrame,
    classes: list[str],
    head: keras.Model,
    settings: Settings,
    baseline: np.ndarray | float,
) -> str:
    """Writes the pictures and `contributions.csv`, all or none. Returns a note for the user."""
    from tfbach.pictures.overlays import explanation_figure

    explain, rows = explainer(head, settings, baseline), []
    tiling = tilings_of(settings)[0]
    with aside(request.folder) as folder, progress.task("Explaining", len(subjects)) as advance:
        folder.mkdir()
        answers = zip(subjects, table.to_dict("records"), strict=True)
        for number, ((sample, grid), row) in enumerate(answers, start=1):
            predicted = row["prediction"]
            answer = f"{predicted}, {row[probability_column(predicted)]:.2f}"
            title = f"{row['id']}\n{answer}{', for review' * row['review']}"
            height, width = np.divide(sample.view_size(tiling), tiling.patch)
            picture = sample.picture(PICTURE_SIDE * (2 if sample.is_bag else 1), tiling)
            down, across = np.divmod(grid.patches.cells(), grid.patches.cols)
            x, y = sample.coordinates(tiling).T
            lengths = [len(member.grid(tiling)) for member in sample.members]
            files = np.repeat([member.file_id for member in sample.members], lengths)
            for name in request.classes or [predicted]:
                values = explain(grid, classes.index(name))
                heat = grid.patches.spread(values)
                figure = explanation_figure(title, name, picture, (height, width), heat)
                stem = row["id"] + f" {classes.index(name) + 1} {name}" * bool(request.classes)
                figure.savefig(folder / picture_name(number, stem))
                cells = {"row": down, "col": across, "contribution": values}
                places = {"class": name, "x": x, "y": y, "file": files}
                rows.append(
                    pd.DataFrame({"id": row["id"], "prediction": predicted} | cells | places)
                )
            advance(1)
        write_csv(pd.concat(rows), folder / "contributions.csv")
    note = f"Explanations: {request.folder}"
    if (most := max(len(sample.grid(tiling)) for sample, _ in subjects)) < _FEW_PATCHES:
        return (
            f"{note}. They show little, since the model's patches are so large that a sample has "
            f"at most {most}. For finer pictures, train with `--downsamples 1`."
        )
    return note
