"""A plan whose features have been encoded."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import keras

from tfbach.cohort.sample import Sample
from tfbach.errors import refuse
from tfbach.extraction.cache import FeatureGrid
from tfbach.extraction.engine import keras_engine
from tfbach.extraction.extract import extract
from tfbach.models.encoders.catalogue import build_encoder
from tfbach.models.hardware import resolve_precision
from tfbach.training.batches import Examples
from tfbach.training.plan import NOT_STARTED, Plan


@dataclass(frozen=True)
class Study:
    """A cohort's features and split, on which any number of heads can be trained."""

    plan: Plan
    encoder: keras.Model
    grids: dict[str, FeatureGrid]

    @property
    def width(self) -> int:
        """Features for each patch."""
        return self.encoder.output.shape[-1]

    def examples(self, samples: Sequence[Sample]) -> Examples:
        """Returns the features and labels of some of the samples."""
        return Examples([self.grids[sample.id] for sample in samples], self.plan.labels(samples))


def with_precision(plan: Plan) -> Plan:
    """Returns the plan with the precision that "auto" means on this machine."""
    precision = resolve_precision(plan.settings.precision)
    return replace(plan, settings=plan.settings.replace(precision=precision))


def encode_plan(plan: Plan) -> Study:
    """Encodes every sample that the plan uses, or lists all that cannot be read."""
    settings, samples = plan.settings, plan.used_samples()
    encoder = build_encoder(settings)
    grids, problems = extract(samples, settings.scale, keras_engine(encoder, settings.precision))
    refuse(problems, NOT_STARTED)
    return Study(plan, encoder, {sample.id: grid for sample, grid in grids})
