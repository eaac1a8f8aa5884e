"""The check that every export passes before it appears."""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import gaussian_filter

from tfbach.cohort.kinds.image import ArraySample
from tfbach.config import Settings
from tfbach.errors import TfbachError
from tfbach.extraction.extract import extract_in_memory
from tfbach.extraction.grids import ArrayGrid, JoinedGrid
from tfbach.extraction.views import UPRIGHT, View
from tfbach.imaging.grids import PatchGrid
from tfbach.imaging.shapes import PATCH, scaled_size
from tfbach.inference.predictor import Predictor

_PINK, _PURPLE = np.array([235, 180, 210]), np.array([110, 60, 150])


def probe_images(patch: int) -> list[np.ndarray]:
    """Returns two blotchy images that need padding, one with rows that a scan turns round."""
    rng = np.random.default_rng(0)
    sizes = [scaled_size(size, patch / PATCH) for size in ((300, 420), (90, 120))]
    fields = [gaussian_filter(rng.normal(size=size), 4 * patch / PATCH) for size in sizes]
    shares = [np.clip(field / field.std(), 0, 1)[..., None] for field in fields]
    return [(_PINK + share * (_PURPLE - _PINK)).astype(np.uint8) for share in shares]


def probe_grids(settings: Settings, views: Sequence[View]) -> list[JoinedGrid]:
    """Returns the features of the probe images, or random ones for a model of feature files."""
    if not settings.feature_width:
        images = probe_images(settings.patch_size)
        return [extract_in_memory(ArraySample.of(image), views) for image in images]
    features = np.random.default_rng(0).standard_normal((6, settings.feature_width), np.float32)
    grids = (PatchGrid(3, 3, 1, np.array(cells)) for cells in ([5, 0, 1, 3, 8, 4], [2]))
    return [JoinedGrid(((UPRIGHT, ArrayGrid(features[: len(grid)], grid)),)) for grid in grids]


def probe_answers(predictor: Predictor) -> np.ndarray:
    """Returns a model's probabilities for the probe samples."""
    return predictor.classify(probe_grids(predictor.settings, predictor.views)).probabilities


def check_agreement(answers: np.ndarray, expected: np.ndarray, tolerance: float) -> float:
    """Returns the largest difference between probabilities, or raises if it is past `tolerance`."""
    difference = float(np.abs(answers - expected).max())
    if not difference <= tolerance:
        raise TfbachError(
            f"The export's probabilities differ from the run's by {difference:.2g}, more than "
            f"{tolerance:g}, so it was not kept. Export in float32, without --quantize."
        )
    return difference
