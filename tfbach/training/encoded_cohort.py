"""A plan's samples as features, on which any number of heads can be trained."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import keras
import numpy as np

from tfbach.cohort.sample import Sample
from tfbach.cohort.splits.folds import Fold
from tfbach.errors import refuse
from tfbach.extraction.distributed import encode_samples
from tfbach.extraction.encoding import Encoding
from tfbach.extraction.extract import Extracted, extract
from tfbach.extraction.grids import JoinedGrid, mean_rows
from tfbach.extraction.views import UPRIGHT
from tfbach.models.graph import build_head
from tfbach.models.initializers import weights_will_be_loaded
from tfbach.training.batches import Examples
from tfbach.training.fit import Fit
from tfbach.training.plan import NOT_STARTED, Plan


@dataclass(frozen=True)
class EncodedCohort:
    """A plan, its encoders, and the features of each sample id."""

    plan: Plan
    encoding: Encoding
    grids: dict[str, JoinedGrid]

    def examples(self, samples: Sequence[Sample]) -> Examples:
        """Returns the features and labels of some of the samples."""
        grids = [self.grids[sample.id] for sample in samples]
        return Examples(grids, self.plan.labels(samples), len(self.plan.classes))

    def empty_head(self) -> keras.Model:
        """Returns a head for these features, whose weights are still to be set."""
        with weights_will_be_loaded():
            return build_head(self.encoding.width, len(self.plan.classes), self.plan.settings)

    def means(self, samples: Sequence[Sample]) -> np.ndarray:
        """Returns a row for each sample: the mean features of its upright patches."""
        return mean_rows([self.grids[sample.id] for sample in samples], self.encoding.width)


class FoldModel(NamedTuple):
    """One fold's trained model, before calibration.

    Attributes:
        encoded: The cohort's features under the fold's encoder.
        fit: The learning curves. The weights are in `head`.
    """

    fold: Fold
    encoded: EncodedCohort
    head: keras.Model
    fit: Fit


def encode_cohort(plan: Plan, encoding: Encoding) -> EncodedCohort:
    """Encodes every sample that the plan uses, or lists all that cannot be read."""
    settings, samples, folds = plan.settings, plan.used_samples(), plan.split.folds
    encoding.quantize(folds[0].train)
    # Only samples that are trained on need the copies with altered stain.
    trained = {s.id for fold in folds for s in fold.train + fold.validation * settings.refit}
    copied = trained if settings.stain_copies else set()
    parts = [
        encode_samples([s for s in samples if (s.id in copied) == copies], encoding, copies)
        for copies in (True, False)
    ]
    return _encoded(plan, encoding, parts)


def encode_trained(plan: Plan, encoding: Encoding, answered: Sequence[Sample]) -> EncodedCohort:
    """Encodes the plan's samples with an encoder that is trained already.

    Only the `answered` samples need every orientation. The rest serve the review flag and the
    report's embeddings, which take them upright.
    """
    ids, views = {sample.id for sample in answered}, encoding.views()
    rest = [sample for sample in plan.used_samples() if sample.id not in ids]
    upright = [view for view in views if view.treatment == UPRIGHT]
    return _encoded(plan, encoding, [extract(answered, views), extract(rest, upright)])


def _encoded(plan: Plan, encoding: Encoding, parts: Sequence[Extracted]) -> EncodedCohort:
    refuse([problem for part in parts for problem in part.problems], NOT_STARTED)
    return EncodedCohort(plan, encoding, {s.id: grid for part in parts for s, grid in part.grids})
