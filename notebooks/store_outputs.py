"""Runs notebooks and stores their outputs, without the libraries' logs, for GitHub to show."""

import base64
import io
import sys

import nbformat
import numpy as np
from nbclient import NotebookClient
from PIL import Image

from tfbach.evaluation.inline import jpeg_address
from tfbach.imaging.thumbnails import shrunk

LONGEST_PNG = 100_000  # Longer ones show tissue, which JPEG stores in a tenth of the room.


def compressed(output: nbformat.NotebookNode) -> nbformat.NotebookNode:
    """Replaces a large PNG in a cell's output by a JPEG."""
    if len(output.get("data", {}).get("image/png", "")) > LONGEST_PNG:
        picture = Image.open(io.BytesIO(base64.b64decode(output.data.pop("image/png"))))
        pixels = shrunk(np.asarray(picture.convert("RGB")), 1100)
        output.data["image/jpeg"] = jpeg_address(pixels).split(",")[1]
    return output


for path in sys.argv[1:]:
    notebook = NotebookClient(nbformat.read(path, 4), timeout=600, record_timing=False).execute()
    for cell in notebook.cells:
        if cell.cell_type == "code":
            kept = (output for output in cell.outputs if output.get("name") != "stderr")
            cell.outputs = list(map(compressed, kept))
    nbformat.write(notebook, path)
