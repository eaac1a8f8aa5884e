"""Downloads that show their progress, check their hash, and appear whole or not at all."""

from contextlib import ExitStack
from pathlib import Path

import pooch

from tfbach import progress
from tfbach.errors import TfbachError
from tfbach.files import aside

TIMEOUT_SECONDS = 60


class UnavailableError(TfbachError):
    """The file could not be fetched at all, as against fetched and found wrong."""


def has_hash(path: Path, expected: str) -> bool:
    """Tells whether a file has a hash that is written as `algorithm:digits`."""
    algorithm, digits = expected.split(":")
    return pooch.file_hash(str(path), algorithm) == digits


def fetch(url: str, expected: str, path: Path, remedy: str) -> Path:
    """Downloads `url` to `path`, unless a file with the expected hash is there already."""
    if path.exists():
        if has_hash(path, expected):
            return path
        raise TfbachError(f"{path}: does not have the hash {expected}. Delete it and try again.")
    with aside(path) as partial, ExitStack() as stack:
        downloader = pooch.HTTPDownloader(_Bar(path.name, stack), 2**20, timeout=TIMEOUT_SECONDS)
        try:
            downloader(url, str(partial), None)
        except OSError as error:
            if error.errno:  # The disk's fault, not the network's.
                raise
            cause = getattr(error, "response", None)
            reason = type(error).__name__ if cause is None else f"HTTP {cause.status_code}"
            raise UnavailableError(f"{url}: cannot be downloaded ({reason}). {remedy}") from error
        if not has_hash(partial, expected):
            raise TfbachError(f"{url}: the download does not have the hash {expected}. {remedy}")
    return path


class _Bar:
    """The part of tqdm's interface that pooch drives."""

    def __init__(self, name: str, stack: ExitStack) -> None:
        self.total = 0
        self._open = lambda: stack.enter_context(progress.task(f"Downloading {name}", self.total))
        self._advance: progress.Advance | None = None

    def update(self, amount: int) -> None:
        self._advance = self._advance or self._open()
        self._advance(amount)

    def reset(self) -> None:
        self._advance = lambda amount: None

    close = reset
