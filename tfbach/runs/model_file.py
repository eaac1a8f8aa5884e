"""The files that hold a run's model: `model.keras`, its reviewer, and any 8-bit encoders."""

import os
import shutil
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from pathlib import Path

import keras
import numpy as np

from tfbach.errors import TfbachError, gist, wrong_call
from tfbach.files import aside, cache_folder, scratch, sha256
from tfbach.formats import current_reviewer
from tfbach.models.encoders.costs import is_large
from tfbach.models.graph import encoder_of, load_model, set_precision
from tfbach.models.review import Reviewer
from tfbach.runs.run import MODEL, RECORD, REVIEWER, Run

_QUANTIZED = "encoder-int8-"
_HEADER_BYTES = 2**24


def save_model(model: keras.Model, folder: Path) -> str:
    """Saves a whole graph in float32, which suits every processor. Returns the file's hash."""
    set_precision(model, "float32")
    with aside(folder / MODEL) as partial:
        if is_large(model):
            _save_through_folder(model, partial)
        else:
            model.save(partial)
        return sha256(partial)


def _save_through_folder(model: keras.Model, path: Path) -> None:
    """Writes a `.keras` file weight by weight, where `model.save` builds all of it in memory."""
    # h5py crashes if a write fails, so a full disk or quota has to show before it starts.
    with path.open("wb") as trial:
        trial.truncate(size := 4 * model.count_params() + _HEADER_BYTES)
        if hasattr(os, "posix_fallocate"):
            os.posix_fallocate(trial.fileno(), 0, size)
    with scratch(path.parent) as folder, zipfile.ZipFile(path, "w") as archive:
        model.save(folder, zipped=False)
        for file in sorted(filter(Path.is_file, folder.rglob("*"))):
            archive.write(file, file.relative_to(folder))


@contextmanager
def _unpacked_if_large(path: Path) -> Iterator[Path]:
    """Yields a `.keras` file, or a folder of its contents from which Keras reads weight by weight.

    From the file, Keras reads a second copy of all the weights into memory.
    """
    with ExitStack() as stack, zipfile.ZipFile(path) as archive:
        size = sum(member.file_size for member in archive.infolist())
        # Keras checks a compressed file for being a zip bomb, so it gets that as it is.
        if is_large(size) and size <= path.stat().st_size:
            try:
                folder = stack.enter_context(scratch(cache_folder()))
                archive.extractall(folder)
                path = folder
            except OSError:  # A cache that is full or read-only costs memory, and stops nothing.
                stack.close()
        yield path


def save_parts(
    reviewers: Mapping[str, Reviewer], quantized: Sequence[Path], folder: Path
) -> dict[str, str]:
    """Saves what a model needs beside its graph. Returns the hash of each file, by name."""
    for name, reviewer in reviewers.items():
        with aside(folder / name) as partial:
            np.savez(partial, **asdict(reviewer))
    copies = {f"{_QUANTIZED}{number}.zip": path for number, path in enumerate(quantized, start=1)}
    for name, path in copies.items():
        with aside(folder / name) as partial:
            shutil.copyfile(path, partial)
    return {name: sha256(folder / name) for name in (*reviewers, *copies)}


def load_run_model(run: Run, precision: str) -> keras.Model:
    """Loads a run's whole graph in Keras's safe mode, if it is the file that the run saved."""
    path = _checked(run.folder / MODEL, run.record.model_sha256)
    try:
        with _unpacked_if_large(path) as source:
            model = load_model(source)
        set_precision(model, precision)
        if not run.settings.feature_width:
            encoder_of(model)  # This refuses a model that is no graph of tfbach's.
    except Exception as error:  # Keras reports a file that it cannot load in many ways.
        raise TfbachError(
            f"{path}: cannot be loaded ({gist(error)}). tfbach runs no "
            "code from a model, so any layer of your own must be registered with Keras first."
        ) from error
    return model


def load_reviewer(run: Run, name: str = REVIEWER) -> Reviewer:
    """Loads a run's reviewer of samples or, given `PATCH_REVIEWER`, that of patches."""
    record, path, stored = run.record, run.folder / name, None
    try:
        if name in record.parts:
            with np.load(_checked(path, record.parts[name]), allow_pickle=False) as file:
                stored = dict(file)
        values = current_reviewer(stored, record.format, record.width * len(run.settings.factors))
        arrays = {n: np.float32(a) if np.ndim(a) else float(a) for n, a in values.items()}
        return Reviewer(**arrays)  # type: ignore[arg-type]
    except (ValueError, TypeError) as error:
        raise TfbachError(f"{path}: cannot be loaded ({error}). Train again.") from error


def quantized_files(run: Run, *, required: bool = False) -> list[Path]:
    """Returns the 8-bit encoders of a run that was trained with them."""
    parts = run.record.parts
    names = [name for name in parts if name.startswith(_QUANTIZED)]
    if required and not names:
        raise wrong_call(
            f"{run.folder}: has no 8-bit encoder, which is calibrated on the training data. Train "
            "with --engine openvino-int8, or give --engine openvino."
        )
    return [_checked(run.folder / name, parts[name]) for name in names]


def _checked(path: Path, expected: str) -> Path:
    try:
        intact = sha256(path) == expected
    except OSError as error:
        raise TfbachError(
            f"{path}: cannot be read ({error.strerror}). Restore it from a copy, or train again."
        ) from error
    if not intact:
        raise TfbachError(
            f"{path}: is damaged or from another run, as its hash is not the one in {RECORD}. "
            "Restore it from a copy, or train again."
        )
    return path
