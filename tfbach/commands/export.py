"""`export`."""

from dataclasses import replace
from pathlib import Path
from typing import Literal

from tfbach.deployment.card import model_card
from tfbach.deployment.versions import Export, check_destination, publish
from tfbach.errors import wrong_call
from tfbach.runs.run import Run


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
    check_destination(out, litert)

    from tfbach.runs.model_file import load_run_model

    settings = run.settings.replace(precision=precision)
    source = (load_run_model(run, precision), run.classes, settings)
    if litert:
        from tfbach.deployment.litert import write_litert

        limit = "The caller cuts 256 × 256 patches, padding symmetrically at the right and bottom."
        card = model_card(run, "int8" if quantize else precision, [limit])
        return publish(out, card, lambda folder: write_litert(folder, *source, quantize))

    from tfbach.deployment import registry
    from tfbach.deployment.saved_model import write_saved_model
    from tfbach.deployment.signatures import MAX_SERVED_PIXELS

    limit = f"Files must be PNG or JPEG, with at most {MAX_SERVED_PIXELS:,} pixels."
    done = publish(
        out, model_card(run, precision, [limit]), lambda f: write_saved_model(f, *source)
    )
    if register:
        return replace(done, registered=registry.register(done.folder, register, run.folder))
    return done
