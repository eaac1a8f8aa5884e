"""A view is one way to get features from a sample: a tiling, a treatment and an engine."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import product
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfbach.config import Settings
from tfbach.extraction.engines.engine import Engine
from tfbach.imaging.grids import Tiling, tilings_of
from tfbach.models.preprocessing.orientation import turn
from tfbach.models.preprocessing.stain import jitter_stain, normalise_stain
from tfbach.models.preprocessing.tiling import patches_spec

# Raise this after any change to normalising or altering stain.
STAIN_VERSION = 1


class Treatment(NamedTuple):
    """An orientation of the patches, and a stain copy's number (0 for the original stain)."""

    orientation: int = 0
    copy: int = 0


UPRIGHT = Treatment()
# The copy whose stain is shifted before any normalisation, as another laboratory's would be.
SHIFTED = -1


@dataclass(frozen=True)
class View:
    """One way to get features from a sample. The cache has one file for each sample and view.

    Attributes:
        normalised: Whether each patch's stain is normalised before it is encoded.
    """

    engine: Engine
    tiling: Tiling
    treatment: Treatment = UPRIGHT
    normalised: bool = False

    @property
    def key(self) -> str | None:
        """Text that identifies the engine and the treatment; None for an export's engine."""
        if self.engine.key is None or (self.treatment == UPRIGHT and not self.normalised):
            return self.engine.key
        return f"{self.engine.key} {tuple(self.treatment)} {self.normalised} {STAIN_VERSION}"


def views_of(engines: Sequence[Engine], settings: Settings, copies: bool = False) -> list[View]:
    """Returns the views of these settings, in the order in which their features are joined."""
    treatments = [Treatment(orientation) for orientation in range(settings.orientations)]
    numbers = range(1, settings.stain_copies + 1) if copies else ()
    treatments += [Treatment(copy % settings.orientations, copy) for copy in numbers]
    return [
        View(engine, tiling, treatment, settings.stain != "none")
        for tiling, treatment, engine in product(tilings_of(settings), treatments, engines)
    ]


def encode_views(views: Sequence[View], patches: np.ndarray) -> list[np.ndarray]:
    """Returns the features that each view's engine and treatment give to some patches."""
    side = patches.shape[1]

    @cache
    def stained(orientation: int, shifted: bool) -> np.ndarray:
        own = np.asarray(_stain_step(1, side)(patches)) if shifted else patches
        # Turned before its stain is measured, as in an export, whose encoder does the measuring.
        turned = turn(tf.constant(own), orientation, axis=1) if orientation else own
        return np.asarray(_stain_step(0, side)(turned) if views[0].normalised else turned)

    def treated(treatment: Treatment) -> np.ndarray:
        own = stained(treatment.orientation, treatment.copy == SHIFTED)
        return np.asarray(_stain_step(treatment.copy, side)(own)) if treatment.copy > 0 else own

    features: dict[View, np.ndarray] = {}
    for engine in dict.fromkeys(view.engine for view in views):
        own = [view for view in views if view.engine is engine]
        together = engine.encode(np.concatenate([treated(view.treatment) for view in own]))
        features |= zip(own, np.split(together, len(own)), strict=True)
    return [features[view] for view in views]


@cache
def _stain_step(copy: int, side: int) -> Callable[[np.ndarray], tf.Tensor]:
    step = partial(jitter_stain, copy=copy) if copy else normalise_stain
    return tf.function(lambda x: tf.cast(step(x), tf.uint8), [patches_spec(side)], autograph=False)
