"""Pictures as `data:` addresses, so that a page needs no other file."""

import base64
import io
import warnings

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure
from PIL import Image

from tfbach.imaging.thumbnails import shrunk

THUMBNAIL_SIDE = 480


class ShownFigure(Figure):
    """A figure that a notebook draws even if pyplot has never been imported."""

    def _repr_png_(self) -> bytes:
        self.savefig(buffer := io.BytesIO(), format="png")
        return buffer.getvalue()


def figure_svg(figure: Figure) -> str:
    """Returns a figure as SVG. Text stays text, as a browser has fonts for more alphabets."""
    buffer = io.BytesIO()
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "tfbach"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        warnings.filterwarnings("ignore", "Matplotlib currently does not support .* natively")
        figure.savefig(buffer, format="svg", metadata={"Date": None})
    return buffer.getvalue().decode()


def svg_address(svg: str) -> str:
    """Returns the address of an SVG picture."""
    return _address("image/svg+xml", io.BytesIO(svg.encode()))


def thumbnail_address(pixels: np.ndarray, side: int = THUMBNAIL_SIDE) -> str:
    """Returns RGB pixels as a JPEG of at most `side` either way."""
    return jpeg_address(shrunk(pixels, side))


def jpeg_address(pixels: np.ndarray, quality: int = 85) -> str:
    """Returns RGB pixels as a JPEG."""
    Image.fromarray(pixels).save(buffer := io.BytesIO(), "JPEG", quality=quality)
    return _address("image/jpeg", buffer)


def _address(media_type: str, buffer: io.BytesIO) -> str:
    return f"data:{media_type};base64,{base64.b64encode(buffer.getvalue()).decode('ascii')}"
