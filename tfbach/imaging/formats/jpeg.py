"""JPEG data that is damaged inside, which most decoders turn into wrong pixels with no error."""

import re

import numpy as np
import simplejpeg

_START, _END = b"\xff\xd8", b"\xff\xd9"
# What libjpeg says when the coded pixels do not add up. Its other warnings are about headers.
_DAMAGE = re.compile(
    r"premature end|bad (huffman|arithmetic) code|instead of RST|unsupported marker"
    r"|(?P<spare>\d+) extraneous bytes before marker 0xd[0-79]",
    re.IGNORECASE,
)


def strict_rgb(data: bytes, **how: int) -> np.ndarray | None:
    """Returns the pixels, or None for a variant, such as 12 bits, that needs another decoder.

    Raises:
        ValueError: If the data is damaged.
    """
    try:
        return simplejpeg.decode_jpeg(data, **how)
    except ValueError as error:
        found = _DAMAGE.search(str(error))
        # Some cameras pad sound data with zeros.
        if found and not (found["spare"] and bytes(int(found["spare"])) + _END in data):
            raise
        return None


def check_jpeg(data: bytes, tables: bytes | None = None) -> None:
    """Raises a ValueError for damaged data. A TIFF keeps the `tables` of its tiles apart.

    The picture is decoded at an eighth of its size, which takes a sixth of the time.
    """
    whole = tables.removesuffix(_END) + data.removeprefix(_START) if tables else data
    strict_rgb(whole, min_height=1, min_width=1)
