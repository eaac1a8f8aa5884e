"""Errors for files that are damaged or unsupported, each with the file, cause and remedy."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tfbach.errors import TfbachError

CONVERT = (
    "Export it as a pyramidal RGB TIFF or OME-TIFF, from the scanner's own software, from QuPath, "
    "or with bioformats2raw and `raw2ometiff --rgb`."
)
# Scanners' formats that no library here reads, and their makers.
CLOSED_FORMATS = {
    ".vsi": "Olympus",
    ".isyntax": "Philips",
    ".i2syntax": "Philips",
    ".kfb": "KFBIO",
    ".sdpc": "Shengqiang",
    ".mdsx": "Motic",
}


@contextmanager
def decoding(
    path: Path, fault: str = "is damaged or cut short", remedy: str = "Copy or export it again."
) -> Iterator[None]:
    """Turns any error in the block into a `TfbachError` that starts with `path`.

    An error from a decoding library is reported as "PATH: FAULT (the library's words). REMEDY".
    """
    try:
        yield
    except TfbachError as error:
        raise TfbachError(f"{path}: {error}") from error
    except MemoryError as error:
        raise TfbachError(
            f"{path}: memory ran out in reading it. Close other programs, or use a smaller file."
        ) from error
    # Given damaged bytes, the decoders raise a dozen unrelated types.
    except Exception as error:
        if isinstance(error, OSError) and error.filename:
            cause = f"cannot be read ({error.strerror}). Check the path."
        else:
            cause = f"{fault} ({error!s:.200}). {remedy}"
        raise TfbachError(f"{path}: {cause}") from error


def signature(path: Path) -> bytes:
    """Returns the first bytes of a file, and refuses an empty one."""
    with path.open("rb", buffering=0) as file:
        if head := file.read(8):
            return head
    raise TfbachError("The file is empty. Copy or export it again.")


def unsupported(what: str) -> TfbachError:
    """Returns the error for a sound slide that cannot be read, such as "DICOM in RLE"."""
    return TfbachError(f"It is {what}, which is not supported. {CONVERT}")


def refuse_closed_format(path: Path) -> None:
    """Refuses a format that is not read. A `.vsi` file would open, but holds only an overview."""
    if maker := CLOSED_FORMATS.get(path.suffix.lower()):
        raise unsupported(f"a slide in {maker}'s {path.suffix.lower()} format")
