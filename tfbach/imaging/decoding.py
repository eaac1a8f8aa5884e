"""Turns whatever a decoder raises into a message that names the file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tfbach.errors import TfbachError


@contextmanager
def decoding(path: Path) -> Iterator[None]:
    """Names `path` in every failure of the block."""
    try:
        yield
    except TfbachError as error:
        raise TfbachError(f"{path}: {error}") from error
    except MemoryError:
        raise
    # Given damaged bytes, the decoders raise a dozen unrelated types.
    except Exception as error:
        if isinstance(error, OSError) and error.filename:
            cause = f"cannot be read ({error.strerror}). Check the path."
        else:
            cause = f"is damaged or cut short ({error}). Copy or export it again."
        raise TfbachError(f"{path}: {cause}") from error


def signature(path: Path) -> bytes:
    """Returns the first bytes of a file, and refuses an empty one."""
    with path.open("rb") as file:
        if head := file.read(8):
            return head
    raise TfbachError("The file is empty. Copy or export it again.")
