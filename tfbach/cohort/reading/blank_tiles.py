"""Blank tiles, which are often identical though they come from different patients."""

from collections.abc import Sequence

import numpy as np

from tfbach.cohort.names import gathered
from tfbach.cohort.reading.entries import Findings
from tfbach.cohort.sample import Sample
from tfbach.errors import TfbachError
from tfbach.imaging.grids import Tiling

_SIDE = 128
# A pixel is like the tile's usual colour if no channel differs from it by more than this.
_TOLERANCE = 20
_MOST_OTHER_PIXELS = 0.02
_DARKEST_GLASS = 200


def is_blank(sample: Sample) -> bool:
    """Tells whether an image is all glass or all padding: one colour, which is pale or grey."""
    try:
        pixels = sample.picture(_SIDE, Tiling()).reshape(-1, 3)
    except TfbachError:  # It is reported when it is read for training.
        return False
    usual = np.median(pixels, axis=0)
    others = np.abs(pixels - usual).max(axis=1) > _TOLERANCE
    unstained = usual.min() >= _DARKEST_GLASS or np.ptp(usual) <= _TOLERANCE
    return bool(unstained and others.mean() <= _MOST_OTHER_PIXELS)


def without_blank_copies(samples: Sequence[Sample], findings: Findings) -> list[Sample]:
    """Leaves out blank images that have copies, unless all copies are of one patient and class.

    Copies stay in one part of a split, so one white tile would join every patient that has it.
    """
    images = gathered((s for s in samples if not s.on_slide), lambda sample: sample.digest)
    blank = {
        digest
        for digest, same in images.items()
        if len(same) > 1 and not _of_one_patient(same) and is_blank(same[0])
    }
    if blank:
        findings.passed_over["identical blank tiles"] += sum(len(images[d]) for d in blank)
    return [sample for sample in samples if sample.on_slide or sample.digest not in blank]


def _of_one_patient(copies: Sequence[Sample]) -> bool:
    return bool(copies[0].patient) and len({(s.patient, s.label, s.part) for s in copies}) == 1
