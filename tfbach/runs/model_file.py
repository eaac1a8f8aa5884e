"""Saving and loading `model.keras`."""

import hashlib
from pathlib import Path

import keras

from tfbach.errors import TfbachError
from tfbach.files import aside
from tfbach.models.graph import load_model, set_precision
from tfbach.runs.run import MODEL, RECORD, Run


def save_model(model: keras.Model, folder: Path) -> str:
    """Saves a whole graph in float32, which suits every processor. Returns the file's hash."""
    set_precision(model, "float32")
    with aside(folder / MODEL) as partial:
        model.save(partial)
        return _sha256(partial)


def load_run_model(run: Run, precision: str) -> keras.Model:
    """Loads a run's whole graph in Keras's safe mode, if it is the file that the run saved."""
    path = run.folder / MODEL
    try:
        intact = _sha256(path) == run.record.model_sha256
    except OSError as error:
        raise TfbachError(
            f"{path}: cannot be read ({error.strerror}). Restore it from a copy, or train again."
        ) from error
    if not intact:
        raise TfbachError(
            f"{path}: is damaged or from another run, as its hash is not the one in {RECORD}. "
            "Restore it from a copy, or train again."
        )
    model = load_model(path)
    set_precision(model, precision)
    return model


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
