"""Classifies a slide's tissue: by overlapping windows, or patch by patch."""

from itertools import product
from math import ceil
from pathlib import Path

import numpy as np

from tfbach import progress
from tfbach.cohort.kinds.slide import SlideSample
from tfbach.errors import refuse
from tfbach.evaluation.patch_map import PatchMap
from tfbach.evaluation.predictions import Answers
from tfbach.extraction.extract import extract
from tfbach.imaging.grids import cell_tiling
from tfbach.imaging.shapes import Size
from tfbach.inference.classifier import reviewed
from tfbach.inference.patch_answers import patch_scorer
from tfbach.inference.predictor import Predictor
from tfbach.inference.slide_features import CANNOT_MAP, SlideFeatures
from tfbach.models.graph import head_of
from tfbach.models.review import Reviewer

WINDOWS_AT_ONCE = 64


def map_by_windows(
    slide: SlideSample, predictor: Predictor, window: Size, folder: Path
) -> PatchMap:
    """Classifies windows that overlap by half, and gives each cell the mean of those over it.

    A window's weight is the square of its share of tissue, so a window that is mostly glass
    matters only for cells that no fuller window covers. A cell is for review unless most of its
    windows give its class and are not for review, and is unfamiliar if most of them are.
    """
    features = SlideFeatures(slide, cell_tiling(predictor.settings), predictor.views, folder)
    tissue, classes = features.tissue, len(predictor.classes)
    windows = [
        cells for cells in product(*map(_slices, tissue.shape, window)) if tissue[cells].any()
    ]
    # For each cell: the probabilities, the votes of windows not for review, unfamiliar, and 1.
    totals = np.zeros((*tissue.shape, 2 * classes + 2), np.float32)
    with progress.task("Classifying windows", len(windows)) as advance:
        for start in range(0, len(windows), WINDOWS_AT_ONCE):
            some = windows[start : start + WINDOWS_AT_ONCE]
            answers = predictor.classify(features.of_windows(some))
            found, review, odd = answers.probabilities, answers.review, answers.unfamiliar
            votes = np.eye(classes)[found.argmax(axis=1)] * ~review[:, None]
            rows = np.column_stack([found, votes, odd, np.ones(len(some))])
            for cells, row in zip(some, rows, strict=True):
                totals[cells] += row * tissue[cells].mean() ** 2
            advance(len(some))
    means = totals[tissue] / totals[tissue][:, -1:]
    probabilities, votes, unfamiliar = means[:, :classes], means[:, classes:-2], means[:, -2] >= 0.5
    backing = votes[range(len(votes)), probabilities.argmax(axis=1)]
    return _on_grid(slide, predictor, probabilities, (backing <= 0.5) | unfamiliar, unfamiliar)


def map_by_patches(
    slide: SlideSample, predictor: Predictor, reviewer: Reviewer, folder: Path
) -> tuple[PatchMap, Answers]:
    """Returns each patch's class and attention under a model of whole slides, and the slide's."""
    found, problems = extract([slide], predictor.views, folder)
    refuse(problems, CANNOT_MAP)
    features = (grid := found[0][1]).under().read()
    probabilities, attention = patch_scorer(head_of(predictor.model))(features)
    answers = reviewed(probabilities, features, reviewer)
    flags = answers.review, answers.unfamiliar
    whole = predictor.classify([grid])
    return _on_grid(slide, predictor, probabilities, *flags, attention), whole


def _on_grid(slide: SlideSample, predictor: Predictor, *by_patch: np.ndarray | None) -> PatchMap:
    tiling = cell_tiling(predictor.settings)
    grid, arrays = slide.grid(tiling), []
    for values in (each for each in by_patch if each is not None):
        arrays.append(np.zeros((*grid.shape, *values.shape[1:]), values.dtype))
        arrays[-1][np.divmod(grid.cells(), grid.cols)] = values
    return PatchMap(slide.size, slide.cell_side(tiling), slide.mpp or 0, predictor.classes, *arrays)


def _slices(length: int, side: int) -> list[slice]:
    side = min(side, length)
    starts = sorted({*range(0, length - side, ceil(side / 2)), length - side})
    return [slice(start, start + side) for start in starts]
