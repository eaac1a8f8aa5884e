"""Trains a new head of any kind on cached features."""

import gc
from collections.abc import Sequence
from typing import Any

import keras

from tfbach.config import Settings
from tfbach.models.graph import build_head
from tfbach.models.heads.catalogue import fitting_of
from tfbach.training.batches import Examples, feature_feed
from tfbach.training.epochs import compile_model, fit_epochs
from tfbach.training.fit import Fits
from tfbach.training.linear import fit_linear
from tfbach.training.witnesses import warm_up


def is_solved(settings: Settings) -> bool:
    """Tells whether the head is fitted by a solver, which has no epochs and takes seconds."""
    return fitting_of(settings) == "solver"


def new_head(train: Examples, settings: Settings) -> keras.Model:
    """Returns a compiled head for these examples."""
    head = build_head(train.width, train.classes, settings)
    return compile_model(head, settings, train.labels)


def fit_head(
    train: Examples, validation: Examples, settings: Settings, patiences: Sequence[int], **how: Any
) -> Fits:
    """Returns the result of each stopping rule. `how` goes to `fit_epochs`."""
    head = new_head(train, settings)
    if is_solved(settings):
        return dict.fromkeys(patiences, fit_linear(head, train, validation, settings))
    warm_up(head, train, settings)
    feed = feature_feed(train, validation, settings)
    results = fit_epochs(head, feed, settings, patiences, **how)
    del head
    gc.collect()  # A Keras model is a reference cycle, and this one may hold a gigabyte.
    return results
