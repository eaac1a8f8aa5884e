"""Where tfbach keeps things, and writes that appear whole or not at all."""

import hashlib
import json
import os
import platform
import re
import shutil
import uuid
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import platformdirs

from tfbach.errors import TfbachError, wrong_call

PARTIAL = ".partial-"


def cache_folder() -> Path:
    """Returns the folder of features, downloads and logs. `TFBACH_CACHE` moves it."""
    moved = os.environ.get("TFBACH_CACHE")
    return Path(moved).expanduser().absolute() if moved else platformdirs.user_cache_path("tfbach")


def encoders_folder() -> Path:
    """Returns the part of the cache that holds encoders, and what is known about them."""
    return cache_folder() / "encoders"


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
    except UnicodeEncodeError as error:
        if printable(str(path.absolute())) == str(path.absolute()):
            raise
        raise TfbachError(
            f"{path}: cannot be written, as its path is not UTF-8. Choose another folder."
        ) from error


@contextmanager
def scratch(folder: Path, suffix: str = "") -> Iterator[Path]:
    """Yields an unused name in `folder`, and afterwards removes whatever still has that name."""
    partial = folder / f"{_this_machine()}{os.getpid()}-{uuid.uuid4().hex[:8]}{suffix}"
    folder.mkdir(parents=True, exist_ok=True)
    _sweep(folder.absolute())
    try:
        yield partial
    finally:
        remove(partial)


def _this_machine() -> str:
    return f"{PARTIAL}{zlib.crc32(platform.node().encode()):08x}-"


@cache
def _sweep(folder: Path) -> None:
    """Removes the partial files of processes on this machine that no longer run."""
    for path in folder.glob(f"{_this_machine()}*"):
        import psutil

        with suppress(OSError, ValueError):
            if not psutil.pid_exists(int(path.name.split("-")[2])):
                remove(path)


@contextmanager
def aside(path: Path) -> Iterator[Path]:
    """Yields a name beside `path` for a file or folder, and renames it to `path` on success."""
    with writing(path), scratch(path.parent, path.suffix) as partial:
        yield partial
        if partial.is_dir() and path.is_dir():
            path.rmdir()  # Windows will not rename onto an empty folder.
        partial.replace(path)


def printable(text: str) -> str:
    r"""Escapes the bytes of a file name that are not UTF-8, so that any file or stream takes it.

    A name that an old system wrote in Latin-1, such as `café.png`, becomes `caf\xe9.png`.
    """
    return re.sub("[\ud800-\udfff]", lambda found: f"\\x{ord(found[0]) & 0xFF:02x}", text)


def write_text(path: Path, text: str) -> None:
    """Writes a UTF-8 file whole or not at all."""
    with aside(path) as partial:
        partial.write_text(printable(text), encoding="utf-8", newline="")


def sha256(path: Path) -> str:
    """Returns the hash of a file's content."""
    with path.open("rb", buffering=0) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest_of(facts: object) -> str:
    """Returns the hash of JSON values, such as the settings that a cached file was made with."""
    return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()


def is_intact_zip(path: Path) -> bool:
    """Tells whether a zip file, such as one of NumPy's, is there and passes its checksums."""
    try:
        with zipfile.ZipFile(path) as archive:
            return bool(archive.namelist()) and archive.testzip() is None
    except (OSError, EOFError, ValueError, RuntimeError, zipfile.BadZipFile, zlib.error):
        return False


def check_new(out: str | Path | None, option: str = "--out") -> None:
    """Refuses to write over a file."""
    if out is not None and Path(out).exists():
        raise wrong_call(f"{out}: exists, and tfbach overwrites nothing. Choose another {option}.")


def picture_name(number: int, sample_id: str) -> str:
    """Returns a file name that is safe and unique, whatever the id holds."""
    name = re.sub(r"\W+", "_", sample_id).encode()[-80:].decode(errors="ignore")
    return f"{number:04}_{name}.png"


def remove(path: Path) -> None:
    """Removes a file or folder, if it is there."""
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
