"""Which answers change when a sample's stain is shifted, or it is turned or mirrored."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import keras
import numpy as np

from tfbach.cohort.sample import Sample
from tfbach.config import Settings
from tfbach.errors import refuse
from tfbach.extraction.extract import extract
from tfbach.extraction.views import SHIFTED, UPRIGHT, Treatment, View
from tfbach.inference.classifier import head_scorer
from tfbach.models.preprocessing.orientation import MIRRORED, TRANSPOSED, turn
from tfbach.models.preprocessing.scan import Scan

# A mirror and then a transposition make a quarter turn.
CHANGES = {
    "stain": Treatment(0, SHIFTED),
    "turn": Treatment(MIRRORED | TRANSPOSED),
    "mirror": Treatment(MIRRORED),
}


def changed_answers(
    samples: Sequence[Sample],
    views: Sequence[View],
    head: keras.Model,
    settings: Settings,
    folder: Path | None = None,
) -> dict[str, np.ndarray]:
    """Returns the columns `changed_stain`, `changed_turn` and `changed_mirror` of the samples."""
    needed = {
        name: [
            change._replace(orientation=_after(change.orientation, n))
            for n in range(settings.orientations)
        ]
        for name, change in ({"": UPRIGHT} | CHANGES).items()
    }
    treatments = dict.fromkeys(each for some in needed.values() for each in some)
    upright = [view for view in views if view.treatment == UPRIGHT]
    every = [replace(view, treatment=each) for view in upright for each in treatments]
    found, problems = extract(samples, every, folder)
    refuse(problems, "The samples cannot be read again for --robustness")
    score, grids = head_scorer(head, Scan.of(settings), 1), [grid for _, grid in found]
    classes = {name: score(grids, own).mean(axis=0).argmax(axis=1) for name, own in needed.items()}
    return {f"changed_{name}": classes[name] != classes[""] for name in CHANGES}


def _after(first: int, second: int) -> int:
    """Returns the one orientation that has the effect of two in turn."""
    corners = keras.ops.convert_to_tensor([[0, 1], [2, 3]])
    both = turn(turn(corners, first, 0), second, 0)
    return next(n for n in range(8) if np.array_equal(turn(corners, n, 0), both))
