"""`predict`, and `load` for predicting again and again."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tfbach.config import Settings, resolve
from tfbach.errors import wrong_call
from tfbach.runs.exports import find_export, read_card
from tfbach.runs.run import Run
from tfbach.tables import write_csv

if TYPE_CHECKING:
    from tfbach.inference.predictions import Predictions
    from tfbach.inference.predictor import Input, Predictor


def load(run: str | Path | Run, *, precision: str = "auto", server: str | None = None) -> Predictor:
    """Returns a model whose `predict` takes paths or arrays.

    Args:
        run: A run's folder, an export's folder, or one version in it.
        precision: For a run: "auto", "float32" or "bfloat16". An export has its own.
        server: The address of a TF Serving model that was exported from `run`, to compute there.
    """
    precision = Settings.checked({"precision": precision}).precision
    export = find_export(Path(run))
    if export:
        card = read_card(export)
        classes, scale, width = card.classes, card.scale, card.width
    else:
        run = Run.open(run)
        classes, scale, width = run.classes, run.settings.scale, run.record.width
    if server:
        from tfbach.inference.server import server_predictor

        return server_predictor(server, classes, scale, width)
    if export:
        from tfbach.inference.exported import export_predictor

        return export_predictor(export)
    from tfbach.inference.predictor import run_predictor

    return run_predictor(Run.open(run), precision)


def predict(
    run: str | Path | Run,
    inputs: Input | Iterable[Input],
    out: str | Path | None = None,
    *,
    server: str | None = None,
    **options: Any,
) -> Predictions:
    """Classifies images and annotated slides. Inputs that fail are listed in the result.

    Args:
        run: A run's folder, or an export's.
        inputs: Images, slides beside their annotation files, folders and manifests; or arrays.
        out: A new CSV file for the table.
        server: The address of a TF Serving model that was exported from `run`.
        **options: Settings, of which `mpp` and `precision` matter here.
    """
    settings = resolve(**options)
    if out is not None and Path(out).exists():
        raise wrong_call(f"{out}: exists, and tfbach overwrites nothing. Choose another --out.")
    predictor = load(run, precision=settings.precision, server=server)
    predictions = predictor.predict(inputs, **options)
    if out is not None and len(predictions):
        write_csv(predictions.table, Path(out))
    return predictions
