"""Trains on generated photos and maps a generated slide. The README's picture is its `map.png`.

python examples/generated_map.py OUT
"""

import sys
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image, ImageDraw

import tfbach
from tfbach.cohort.synthetic import generate_cohort
from tfbach.cohort.synthetic_tissue import Stain, paint

SIZE = (14336, 8192)
TISSUE = {
    "Normal": (600, 600, 13800, 7600),
    "Benign": (1500, 2800, 4700, 6000),
    "InSitu": (5400, 1700, 8400, 4700),
    "Invasive": (8900, 3200, 12500, 6400),
}

out, rng = Path(sys.argv[1]), np.random.default_rng(0)
run = tfbach.train(generate_cohort(out / "photos", per_class=40), out / "run", head="linear")
slide, stain = Image.new("RGB", SIZE, (246, 246, 246)), Stain.random(rng)
for label, (left, top, right, bottom) in TISSUE.items():
    mask = Image.new("L", (right - left, bottom - top))
    ImageDraw.Draw(mask).rounded_rectangle((0, 0, *mask.size), min(mask.size) / 2.1, fill=255)
    slide.paste(paint(label, mask.size[::-1], stain, rng), (left, top), mask)
tifffile.imwrite(out / "generated.tif", np.asarray(slide), tile=(256, 256), compression="jpeg")
print(tfbach.map(run, out / "generated.tif", out / "map", mpp=0.5))
