"""Trains a head for each fold, and keeps each finished one so that a restart skips it."""

import gc
from pathlib import Path

import keras
import numpy as np
import pandas as pd

from tfbach.cohort.splits import Fold
from tfbach.config import Settings
from tfbach.files import aside, remove
from tfbach.inference.classifier import head_classifier
from tfbach.models.graph import assemble, build_head
from tfbach.models.initializers import weights_will_be_loaded
from tfbach.models.scan import Scan
from tfbach.training.batches import feature_feed
from tfbach.training.fitting import CURVES, Fitted, compile_model, fit_once
from tfbach.training.outcome import Outcome
from tfbach.training.study import Study


def train_folds(study: Study, work: Path) -> tuple[keras.Model, list[Outcome]]:
    """Returns the whole graph, with the heads of the first repeat, and each fold's outcome."""
    folds = study.plan.split.folds
    paths = [work / f"fold-{fold.index}.npz" for fold in folds]
    for fold, path in zip(folds, paths, strict=True):
        if not path.exists():
            _train_fold(study, fold, path)
            gc.collect()  # A Keras model is a cycle, and this one may hold a gigabyte.
    heads, outcomes = [], []
    for fold, path in zip(folds, paths, strict=True):
        fitted = read_fitted(path)
        head = restored_head(study, study.plan.settings, fitted)
        outcomes.append(tested(study, fold, head, fitted, study.plan.settings))
        if fold.repeat == 1:
            heads.append(head)
    return assemble(study.encoder, heads), outcomes


def _train_fold(study: Study, fold: Fold, path: Path) -> None:
    plan = study.plan
    settings = plan.settings.replace(seed=(plan.settings.seed + fold.index - 1) % 2**31)
    head = compile_model(build_head(study.width, len(plan.classes), settings), settings)
    feed = feature_feed(study.examples(fold.train), study.examples(fold.validation), settings)
    count = len(plan.split.folds)
    description = "Training" if count == 1 else f"Training fold {fold.index} of {count}"
    checkpoint = path.with_suffix(".epoch.npz")
    write_fitted(
        fit_once(head, feed, settings, description=description, checkpoint=checkpoint), path
    )
    remove(checkpoint)


def restored_head(study: Study, settings: Settings, fitted: Fitted) -> keras.Model:
    """Returns a head with the weights that training kept, and no optimiser."""
    with weights_will_be_loaded():
        head = build_head(study.width, len(study.plan.classes), settings)
    head.set_weights(fitted.weights)
    return head


def tested(
    study: Study, fold: Fold, head: keras.Model, fitted: Fitted, settings: Settings
) -> Outcome:
    """Scores a fold's test part."""
    probabilities = head_classifier(head, Scan.of(settings))(study.examples(fold.test).grids)
    return Outcome(fold, probabilities, fitted.history, fitted.epoch, fitted.seconds)


def write_fitted(fitted: Fitted, path: Path) -> None:
    """Writes a training's result whole or not at all."""
    with aside(path) as partial:
        curves = fitted.history[CURVES].to_numpy()
        np.savez(partial, *fitted.weights, curves=curves, epoch=fitted.epoch, time=fitted.seconds)


def read_fitted(path: Path) -> Fitted:
    """Reads what `write_fitted` wrote."""
    with np.load(path) as arrays:
        history = pd.DataFrame(arrays["curves"], columns=CURVES)
        history.insert(0, "epoch", range(1, len(history) + 1))
        weights = [arrays[name] for name in arrays.files if name.startswith("arr_")]
        return Fitted(weights, int(arrays["epoch"]), history, float(arrays["time"]))
