"""`predict`, and `load` for predicting again and again."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Unpack

from tfbach.commands.settings import resolve
from tfbach.config import Settings, lists_settings
from tfbach.errors import wrong_call
from tfbach.files import check_new
from tfbach.runs.card import model_card
from tfbach.runs.exports import find_export, read_card
from tfbach.runs.record import ModelCard
from tfbach.runs.run import Run
from tfbach.setting_groups import PredictSettings
from tfbach.tables import write_csv

if TYPE_CHECKING:
    from tfbach.inference.predictions import Predictions
    from tfbach.inference.predictor import Input, Predictor


def load(
    run: str | Path | Run,
    *,
    precision: Literal["auto", "float32", "bfloat16"] = "auto",
    engine: str | None = None,
    server: str | None = None,
) -> Predictor:
    """Returns a model whose `predict` takes paths or arrays.

    Args:
        run: A run's folder, an export's folder, or one version in it.
        precision: For a run, the type of the matrix products. An export has its own.
        engine: For a run, what runs the encoder. By default, the engine that it was trained with.
        server: The address of a TF Serving model that was exported from `run`, to compute there.

    Example:
        >>> model = tfbach.load("runs/bach")
        >>> len(model.predict(["photo.tif", "slide.svs"]))
        4
    """
    return load_predictor(
        run, resolve("predict", {"precision": precision, "engine": engine}), server
    )


@lists_settings
def predict(
    run: str | Path | Run,
    inputs: Input | Iterable[Input],
    out: str | Path | None = None,
    *,
    explain: str | Path | None = None,
    explain_class: str | None = None,
    by: Literal["sample", "patient"] = "sample",
    server: str | None = None,
    **settings: Unpack[PredictSettings],
) -> Predictions:
    """Classifies images, slides and feature files. Inputs that fail are listed in the result.

    Args:
        run: A run's folder, or an export's.
        inputs: Files of the kind that the run was trained on, folders and manifests; or arrays.
        out: A new CSV file for the table.
        explain: A new folder for a picture of each patch's contribution to each answer.
        explain_class: The class to explain, or "all". By default, the predicted one.
        by: "patient" gives one row for each patient, in which the worst finding counts.
        server: The address of a TF Serving model that was exported from `run`.

    Example:
        >>> list(tfbach.predict("runs/bach", "photo.tif").table.columns[-2:])
        ['review', 'reason']
    """
    chosen = resolve("predict", settings)
    check_new(out)
    predictions = load_predictor(run, chosen, server).predict(
        inputs,
        explain=explain,
        explain_class=explain_class,
        by=by,
        mpp=chosen.mpp,
        folder=chosen.folder,
    )
    if out is not None and len(predictions):
        write_csv(predictions.table, Path(out))
    return predictions


def card_of(run: str | Path | Run) -> ModelCard:
    """Returns the model card of a run or an export, without loading its model."""
    export = find_export(Path(run))
    return read_card(export) if export else model_card(Run.open(run), "float32")


def load_predictor(
    run: str | Path | Run, compute: Settings, server: str | None = None
) -> Predictor:
    """Returns the predictor of a run, an export or a server."""
    export = find_export(Path(run))
    if (export or server) and compute.engine != Settings().engine:
        raise wrong_call("An export has its own engine. Give the run, or drop --engine.")
    if (export or server) and compute.precision not in ("auto", card_of(run).precision):
        raise wrong_call("An export has its own precision. Give the run, or drop --precision.")
    if server:
        card = card_of(run)
        from tfbach.inference.server import server_predictor

        return server_predictor(server, card)
    if export:
        from tfbach.inference.exported import export_predictor

        return export_predictor(export)
    run = Run.open(run)
    from tfbach.inference.predictor import run_predictor

    return run_predictor(run, compute)
