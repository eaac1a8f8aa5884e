"""Where tfbach keeps things, and writes that appear whole or not at all."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs

from tfbach.errors import TfbachError

PARTIAL = ".partial-"


def cache_folder() -> Path:
    """Returns the folder of everything that can be made again. `TFBACH_CACHE` moves it."""
    moved = os.environ.get("TFBACH_CACHE")
    return Path(moved).expanduser() if moved else platformdirs.user_cache_path("tfbach")


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turns the system's refusal to write `path` into a message for the user."""
    try:
        yield
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        raise TfbachError(
            f"{path}: cannot be written ({cause}). Free some space or choose a folder that you "
            "may write to, then give the same command again."
        ) from error


@contextmanager
def scratch(folder: Path, suffix: str = "") -> Iterator[Path]:
    """Yields an unused name in `folder`, and afterwards removes whatever still has that name."""
    partial = folder / f"{PARTIAL}{uuid.uuid4().hex[:12]}{suffix}"
    folder.mkdir(parents=True, exist_ok=True)
    try:
        yield partial
    finally:
        remove(partial)


@contextmanager
def aside(path: Path) -> Iterator[Path]:
    """Yields a name beside `path` for a file or folder, and renames it to `path` on success."""
    with writing(path), scratch(path.parent, path.suffix) as partial:
        yield partial
        partial.replace(path)


def write_text(path: Path, text: str) -> None:
    """Writes a UTF-8 file whole or not at all."""
    with aside(path) as partial:
        partial.write_text(text, encoding="utf-8", newline="")


def remove(path: Path) -> None:
    """Removes a file or folder, if it is there."""
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
