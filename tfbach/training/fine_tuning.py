"""Trains an encoder with its head: end to end on samples, or as the baseline on single patches."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import keras
import numpy as np

from tfbach.cohort.splits.folds import Fold
from tfbach.config import Settings
from tfbach.extraction.encoding import Encoding
from tfbach.imaging.grids import tilings_of
from tfbach.models.encoders.encoder import join_encoders, members_of, renamed
from tfbach.models.end_to_end import EndToEnd, unfreeze
from tfbach.models.graph import build_head, set_encoder_precision
from tfbach.models.heads.architectures import DENSE, VOTE
from tfbach.models.heads.catalogue import fitting_of, head_named
from tfbach.models.optimizers import AdamW
from tfbach.training.batches import Feed
from tfbach.training.encoded_cohort import FoldModel, encode_trained
from tfbach.training.epochs import compile_model, fit_epochs
from tfbach.training.fit import Fit, Fits
from tfbach.training.pixel_feeds import patch_feed, sample_feed, windows
from tfbach.training.plan import Plan

WEIGHT_DECAY = 0.05
LABEL_SMOOTHING = 0.1
WARM_UP_SHARE = 0.15


def trains_encoder(settings: Settings) -> bool:
    """Tells whether the encoder is trained too, so that no cached features can serve."""
    return fitting_of(settings) in ("end to end", "patches")


@dataclass(frozen=True)
class FineTuning:
    """One fold's encoder and head, compiled together.

    Attributes:
        model: The model that is fitted. It shares its layers with `encoder` and `head`.
    """

    plan: Plan
    fold: Fold
    encoder: keras.Model
    head: keras.Model
    model: keras.Model
    feed: Feed

    def fit(self, patiences: Sequence[int], **how: Any) -> Fits:
        """Returns the result of each stopping rule. `how` goes to `fit_epochs`."""
        return fit_epochs(self.model, self.feed, self.plan.settings, patiences, **how)


def new_fine_tuning(plan: Plan, fold: Fold) -> FineTuning:
    """Returns the pretrained encoder and a new head, ready to be trained on a fold."""
    settings, encoder = plan.settings, Encoding(plan.settings).encoder
    set_encoder_precision(encoder, settings.precision)
    width = encoder.output.shape[-1] * len(settings.factors)
    head = build_head(width, len(plan.classes), settings)
    build = _end_to_end if settings.fine_tune else _patch_classifier
    return FineTuning(plan, fold, encoder, head, *build(plan, fold, encoder, head))


def fine_tuned_model(plan: Plan, fold: Fold, fit: Fit) -> FoldModel:
    """Returns a fold's trained head, and the cohort's features under its trained encoder."""
    tuning = new_fine_tuning(plan, fold)
    tuning.model.set_weights(fit.weights)
    members = [renamed(each, f"{each.name}-{fold.index}") for each in members_of(tuning.encoder)]
    encoding = Encoding(plan.settings, join_encoders(members, plan.settings))
    encoded = encode_trained(plan, encoding, fold.validation + fold.calibration + fold.test)
    return FoldModel(fold, encoded, tuning.head, replace(fit, weights=[]))


def _end_to_end(
    plan: Plan, fold: Fold, encoder: keras.Model, head: keras.Model
) -> tuple[keras.Model, Feed]:
    settings, feed = plan.settings, sample_feed(plan, fold)
    factors = unfreeze(encoder, settings.encoder_share)
    if head_named(settings.head).fitting == "solver":
        # A random linear head would first push the encoder's features in random directions.
        dense = head.get_layer(DENSE)
        dense.set_weights([np.zeros_like(weight) for weight in dense.get_weights()])
    tilings = tilings_of(settings)
    longest = max(sum(len(sample.grid(tiling)) for tiling in tilings) for sample in fold.train)
    most_patches = longest * settings.batch_size
    model = EndToEnd(encoder, head, settings.seed, settings.token_share, most_patches)
    peaks = [
        settings.encoder_learning_rate * factors[id(v)]
        if id(v) in factors
        else settings.learning_rate
        for v in model.trainable_variables
    ]
    steps = settings.epochs * feed.steps
    warm_up = max(1, round(WARM_UP_SHARE * steps))
    cycle = keras.optimizers.schedules.CosineDecay(
        1 / 25, max(1, steps - warm_up), warmup_target=1.0, warmup_steps=warm_up
    )
    compile_model(
        model,
        settings,
        plan.labels(fold.train),
        classes=len(plan.classes),
        optimizer=AdamW(cycle, WEIGHT_DECAY, peaks),
        smoothing=LABEL_SMOOTHING,
    )
    return model, feed


def _patch_classifier(
    plan: Plan, fold: Fold, encoder: keras.Model, head: keras.Model
) -> tuple[keras.Model, Feed]:
    """The paper's baseline trains every layer, with each patch under its sample's label."""
    patch = keras.Input((plan.settings.patch_size, plan.settings.patch_size, 3))
    model = keras.Model(patch, head.get_layer(VOTE).patch_classifier(encoder(patch)))
    encoder.trainable = True
    samples, spans = zip(*windows(plan, fold.train, 0), strict=True)
    labels = np.repeat(plan.labels(samples), list(map(len, spans))).tolist()
    return compile_model(model, plan.settings, labels), patch_feed(plan, fold)
