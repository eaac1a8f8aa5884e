"""`export`: writes a run as a SavedModel or for LiteRT."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from tfbach import progress
from tfbach.deployment.versions import Export, check_destination, publish
from tfbach.errors import wrong_call
from tfbach.extraction.engines.catalogue import runtime_named
from tfbach.runs.card import model_card
from tfbach.runs.run import Run

if TYPE_CHECKING:
    from tfbach.deployment.source import Source


def export(
    run: str | Path | Run,
    out: str | Path,
    *,
    format: Literal["savedmodel", "litert"] = "savedmodel",
    precision: str = "float32",
    quantize: bool = False,
    register: str | None = None,
) -> Export:
    """Writes the next numbered version in `out`, once it has been checked against the run.

    Args:
        run: A run's folder.
        out: The folder of versions.
        format: "savedmodel" for TF Serving, or "litert" for phones.
        precision: For a SavedModel, "bfloat16" is quicker on a server whose processor has it.
        quantize: For LiteRT, keep the weights in 8 bits.
        register: For a SavedModel, a name to log it under in MLflow's model registry.

    Example:
        >>> tfbach.export("runs/bach", "saved_models/tfbach").folder.name
        '1'
    """
    run, out, litert = Run.open(run), Path(out), format == "litert"
    if format not in ("savedmodel", "litert"):
        raise wrong_call(f"Unknown format {format!r}. Choose savedmodel or litert.")
    if precision not in ("float32", "bfloat16"):
        raise wrong_call(
            f"An export cannot have precision {precision!r}. Choose float32 or bfloat16."
        )
    if (precision != "float32" or register) if litert else quantize:
        raise wrong_call("--quantize is for litert; --precision and --register are for savedmodel.")
    if register and run.settings.feature_width:
        raise wrong_call(
            "A registered model takes images, and this run has no encoder. Drop --register."
        )
    check_destination(out, litert)

    from tfbach.deployment.source import Source
    from tfbach.models.encoders.licences import licences
    from tfbach.models.hardware import exact_float32
    from tfbach.runs.model_file import load_reviewer, load_run_model

    settings = run.settings.replace(precision=precision)
    limits = [] if settings.feature_width else licences(settings.encoders)
    if runtime_named(settings.engine).quantize:
        limits.append("The run's figures are from its 8-bit encoder. This has the original one.")
    with progress.task("Exporting", 0), exact_float32():
        model, point = load_run_model(run, precision), run.record.operating_point
        source = Source(model, run.classes, settings, load_reviewer(run), point)
        if litert:
            return _litert(run, out, source, limits, quantize)
        done = _saved_model(run, out, source, limits)
    if register:
        from tfbach.deployment import registry

        return replace(done, registered=registry.register(done.folder, register, run.folder))
    return done


def _litert(run: Run, out: Path, source: Source, limits: list[str], quantize: bool) -> Export:
    from tfbach.deployment.litert import write_litert

    side = source.settings.patch_size
    limit = (
        f"The caller cuts {side} × {side} patches, padding symmetrically at the right and bottom."
    )
    card = model_card(
        run,
        "int8" if quantize else "float32",
        [limit] * (not source.settings.feature_width) + limits,
    )
    return publish(out, card, lambda folder: write_litert(folder, source, card, quantize))


def _saved_model(run: Run, out: Path, source: Source, limits: list[str]) -> Export:
    from tfbach.deployment.saved_model import write_saved_model
    from tfbach.deployment.signatures import MAX_SERVED_PIXELS

    limit = f"Files must be PNG or JPEG, with at most {MAX_SERVED_PIXELS:,} pixels."
    card = model_card(
        run, source.settings.precision, [limit] * (not source.settings.feature_width) + limits
    )
    return publish(out, card, lambda folder: write_saved_model(folder, source))
