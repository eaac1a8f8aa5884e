"""Running a head on grids of features."""

from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfbach import progress
from tfbach.evaluation.predictions import Answers
from tfbach.extraction.grids import JoinedGrid
from tfbach.extraction.sequences import ragged_batch, ragged_spec, scoring_batches
from tfbach.extraction.views import Treatment
from tfbach.formats import current_outputs
from tfbach.models.preprocessing.scan import Scan
from tfbach.models.review import REASONS, Reviewer, reason_numbers

_REVIEWED_AT_ONCE = 4096

Grids = Sequence[JoinedGrid]
# An export's signature, from `features` and `grid_shape` to its outputs.
Classify = Callable[[np.ndarray, np.ndarray], dict]
Classifier = Callable[[Grids], Answers]


def head_scorer(head: keras.Model, scan: Scan, orientations: int) -> Callable[..., np.ndarray]:
    """Returns the function from grids to `(orientations, grids, classes)` probabilities.

    It may also be given other treatments, in place of those orientations.
    """
    run = tf.function(lambda sequences: head(sequences, training=False), autograph=False)
    run = run.get_concrete_function(ragged_spec(head.input.shape[-1]))

    def score(grids: Grids, treatments: Sequence[Treatment] = ()) -> np.ndarray:
        treatments = treatments or [Treatment(n) for n in range(orientations)]
        turned = [grid.under(treatment) for treatment in treatments for grid in grids]
        probabilities = np.empty((len(turned), head.output.shape[-1]), np.float32)
        in_batches(turned, lambda batch: [run(ragged_batch(batch, scan))], [probabilities])
        return probabilities.reshape(len(treatments), len(grids), head.output.shape[-1])

    return score


def head_classifier(
    head: keras.Model, scan: Scan, orientations: int, reviewer: Reviewer
) -> Classifier:
    """Returns the classifier that averages a head's answers over the orientations."""
    score = head_scorer(head, scan, orientations)

    def classify(grids: Grids) -> Answers:
        return reviewed(score(grids).mean(axis=0), (grid.mean() for grid in grids), reviewer)

    return classify


def reviewed(probabilities: np.ndarray, means: Iterable[np.ndarray], reviewer: Reviewer) -> Answers:
    """Returns the answers of samples with these probabilities and mean features.

    The means are read a few thousand at a time, so a generator of them keeps memory flat.
    """
    flags, rows = np.empty((2, len(probabilities)), bool), iter(means)
    for start in range(0, len(probabilities), _REVIEWED_AT_ONCE):
        some = slice(start, start + _REVIEWED_AT_ONCE)
        features = np.array(list(islice(rows, _REVIEWED_AT_ONCE)), np.float32)
        flags[:, some] = reviewer(np.float32(probabilities[some]), features)
    return _answers(probabilities, flags[0], flags[1], reviewer.validated)


def _answers(probabilities: np.ndarray, review: Any, unfamiliar: Any, validated: bool) -> Answers:
    numbers = np.asarray(reason_numbers(review, unfamiliar, validated))
    return Answers(probabilities, np.take(REASONS, numbers), np.asarray(unfamiliar))


def flat_grids(grids: Grids, scan: Scan) -> tuple[np.ndarray, np.ndarray]:
    """Returns the `features` and `grid_shape` that an export's `classify` takes.

    A grid with empty cells, such as a slide's tissue, becomes one row of patches in scan order.
    """
    features, shapes = [], []
    for grid in grids:
        is_full = grid.patches.occupied is None
        features.append(grid.read(None if is_full else scan.line(grid.patches)))
        shapes.append(grid.patches.shape if is_full else (1, len(grid)))
    return np.concatenate(features), np.array(shapes, np.int32)


def export_classifier(call: Classify, scan: Scan, num_classes: int, validated: bool) -> Classifier:
    """Returns the classifier of an export, given its `classify` signature."""

    def outputs(batch: Grids) -> list:
        given = current_outputs(call(*flat_grids(batch, scan)))
        return [given[name] for name in ("probabilities", "review", "unfamiliar")]

    def classify(grids: Grids) -> Answers:
        probabilities = np.empty((len(grids), num_classes), np.float32)
        review, unfamiliar = np.empty((2, len(grids)), bool)
        in_batches(grids, outputs, [probabilities, review, unfamiliar])
        return _answers(probabilities, review, unfamiliar, validated)

    return classify


def in_batches(grids: Grids, run: Callable[[Grids], list], results: Sequence[np.ndarray]) -> None:
    """Gives `run` the grids a few at a time, and fills a row of each result for each grid."""
    with progress.task("Classifying", sum(map(len, grids))) as advance:
        for positions in scoring_batches(grids):
            batch = [grids[position] for position in positions]
            for result, rows in zip(results, run(batch), strict=True):
                result[positions] = rows
            advance(sum(map(len, batch)))
