"""Trains one model by gradient descent, under one or several stopping rules at once."""

import math
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import keras
import numpy as np

from tfbach import progress
from tfbach.config import Settings
from tfbach.files import aside, is_intact_zip
from tfbach.models.optimizers import OPTIMIZERS
from tfbach.training.averaging import WeightAverage
from tfbach.training.batches import Feed
from tfbach.training.fit import CURVES, DivergedError, Fit, Fits, Weights, history_table

CHECKPOINT_SECONDS = 180


def compile_model(
    model: keras.Model,
    settings: Settings,
    labels: Sequence[int] = (),
    *,
    classes: int | None = None,
    optimizer: keras.Optimizer | None = None,
    smoothing: float = 0,
) -> keras.Model:
    """Gives a model cross-entropy and an optimiser.

    Args:
        model: A model that gives probabilities.
        settings: They give `class_weights`, and the optimiser unless one is passed.
        labels: The training labels, which decide the class weights.
        classes: The number of classes, for a model that has no `output`.
        optimizer: An optimiser in place of the settings' own.
        smoothing: The share of each label that is spread over all the classes.
    """
    classes = classes or model.output.shape[-1]
    optimizer = optimizer or OPTIMIZERS[settings.optimizer](settings.learning_rate, settings.l2)
    counts = np.bincount(labels, minlength=classes) if settings.class_weights else np.ones(classes)
    model.compile(
        optimizer, _cross_entropy(counts, smoothing), metrics=["accuracy"], jit_compile=False
    )
    # With every variable made now, Keras traces the training step once and not three times.
    optimizer.build(model.trainable_variables)
    model.compute_metrics(None, np.zeros(1, np.int32), np.zeros((1, classes), "f"))
    model.reset_metrics()
    return model


def _cross_entropy(counts: np.ndarray, smoothing: float) -> Callable:
    """Weighs classes in the loss itself, since Keras's `class_weight` would skip validation."""
    weights = np.float32(counts.sum() / np.count_nonzero(counts) / np.maximum(counts, 1))

    def loss(labels: Any, probabilities: Any) -> Any:
        labels = keras.ops.cast(keras.ops.ravel(labels), "int32")
        targets = keras.ops.one_hot(labels, len(counts))
        losses = keras.losses.categorical_crossentropy(
            targets, probabilities, label_smoothing=smoothing
        )
        return keras.ops.take(weights, labels) * losses

    plain = not smoothing and (weights == 1).all()
    return keras.losses.sparse_categorical_crossentropy if plain else loss


def stopping_point(
    losses: Sequence[float], patience: int, every: int = 1, keep: str = "best"
) -> tuple[int, int | None]:
    """Returns the epoch to keep, and any epoch at which patience runs out. Both count from 1.

    Args:
        losses: The validation loss after each epoch.
        patience: The checks with no better loss after which training stops, or 0 for never.
        every: The epochs from one check to the next.
        keep: With "best", the best check's epoch is kept, and otherwise the last.
    """
    best = min(every, len(losses))
    for epoch in range(every, len(losses) + 1, every) if patience else ():
        if losses[epoch - 1] < losses[best - 1]:
            best = epoch
        if epoch - best >= patience * every:
            return best if keep == "best" else epoch, epoch
    return best if patience and keep == "best" else len(losses), None


def fit_epochs(
    model: keras.Model,
    feed: Feed,
    settings: Settings,
    patiences: Sequence[int],
    *,
    description: str = "Training",
    checkpoint: Path | None = None,
    on_epoch: Callable[[int, dict[str, float]], None] | None = None,
) -> Fits:
    """Trains a compiled model until every rule has stopped, and returns the result of each.

    Early stopping only cuts a training short, so one training gives the result of every rule.

    Args:
        model: The model, which is left with the last epoch's weights.
        feed: Its data.
        settings: `epochs`, `validate_every` and `keep` are used.
        patiences: The rules. 0 never stops.
        description: The name of the progress bar.
        checkpoint: A file that holds the state every few minutes, and that a restart goes on from.
        on_epoch: Is given each finished epoch, from 1, and its curves.
    """
    with progress.task(description, settings.epochs * feed.steps) as advance:
        every = math.ceil(settings.validate_every / feed.steps)
        rule = partial(stopping_point, every=every, keep=settings.keep)
        average = WeightAverage() if settings.keep == "average" else None
        state = _Progress(patiences, rule, average, advance, checkpoint)
        state.set_model(model)
        status = _Status(settings.epochs, on_epoch)
        state.restore()
        done = len(state.rows)
        advance(done * feed.steps)
        if not state.all_stopped():
            callbacks = [each for each in (average, state, status) if each]
            feed.fit(model, done, epochs=settings.epochs, callbacks=callbacks, verbose=0)
    return {patience: state.result(patience, settings) for patience in patiences}


class _Status(keras.callbacks.Callback):
    """Shows the epoch, the loss and the validation accuracy beside the bar, and reports epochs."""

    def __init__(self, epochs: int, on_epoch: Callable | None) -> None:
        super().__init__()
        self.epochs, self.on_epoch, self.epoch, self.validation = epochs, on_epoch, 0, ""

    def on_epoch_begin(self, epoch: int, logs: dict | None = None) -> None:
        self.epoch = epoch + 1

    def on_train_batch_end(self, batch: int, logs: dict[str, float]) -> None:
        progress.status(
            f"epoch {self.epoch}/{self.epochs}, loss {logs['loss']:.3f}{self.validation}"
        )

    def on_epoch_end(self, epoch: int, logs: dict[str, float]) -> None:
        if "val_accuracy" in logs:
            self.validation = f", validation accuracy {logs['val_accuracy']:.3f}"
        self.on_train_batch_end(0, logs)
        if self.on_epoch:
            self.on_epoch(self.epoch, {name: float(logs[name]) for name in CURVES if name in logs})


class _Progress(keras.callbacks.Callback):
    """Keeps the curves and the weights that each rule keeps, and stops when all the rules have."""

    def __init__(
        self,
        patiences: Sequence[int],
        rule: Callable,
        average: WeightAverage | None,
        advance: progress.Advance,
        checkpoint: Path | None,
    ) -> None:
        super().__init__()
        self.patiences, self.advance, self.checkpoint = patiences, advance, checkpoint
        self.rule, self.average = rule, average
        self.rows: list[list[float]] = []  # The curves, then the seconds, of each epoch.
        self.kept: dict[int, Weights] = {}
        self.diverged = False
        self.started = self.saved = time.monotonic()

    def point(self, patience: int) -> tuple[int, int | None]:
        return self.rule([row[CURVES.index("val_loss")] for row in self.rows], patience)

    def current(self) -> Weights:
        return (
            [*map(np.asarray, self.average.weights)] if self.average else self.model.get_weights()
        )

    def all_stopped(self) -> bool:
        return all(self.point(patience)[1] for patience in self.patiences)

    def on_epoch_begin(self, epoch: int, logs: dict | None = None) -> None:
        self.started = time.monotonic()

    def on_train_batch_end(self, batch: int, logs: dict[str, float]) -> None:
        self.advance(1)
        if not math.isfinite(logs["loss"]):
            self.model.stop_training = True

    def on_epoch_end(self, epoch: int, logs: dict[str, float]) -> None:
        curves = [float(logs.get(name, math.nan)) for name in CURVES]
        if not all(math.isfinite(logs[name]) for name in CURVES if name in logs):
            self.diverged = self.model.stop_training = True
            return
        self.rows.append([*curves, time.monotonic() - self.started])
        best = {self.point(patience)[0] for patience in self.patiences if patience}
        self.kept = {number: weights for number, weights in self.kept.items() if number in best}
        if len(self.rows) in best:
            self.kept[len(self.rows)] = self.current()
        self.model.stop_training = self.all_stopped()
        if self.checkpoint and time.monotonic() - self.saved > CHECKPOINT_SECONDS:
            self.save(self.checkpoint)

    def result(self, patience: int, settings: Settings) -> Fit | DivergedError:
        best, stop = self.point(patience)
        if self.diverged and not stop:
            return DivergedError(
                f"The loss turned NaN or infinite in epoch {len(self.rows) + 1}, so no model was "
                f"saved. Try a --learning-rate below {settings.learning_rate:g}. The features "
                "are cached."
            )
        history = history_table([row[:-1] for row in self.rows[:stop]])
        seconds = sum(row[-1] for row in self.rows[:stop])
        weights = self.kept[best] if patience else self.current()
        return Fit(weights, best, history, seconds)

    def variables(self) -> list[keras.Variable]:
        """The weights, the dropout's random state and the optimiser's."""
        return [*self.model.variables, *self.model.optimizer.variables]

    def save(self, path: Path) -> None:
        arrays: dict[str, Any] = {f"state {n}": each for n, each in enumerate(self.variables())}
        average = {"average": self.average.weights} if self.average else {}
        for epoch, weights in (self.kept | average).items():
            arrays |= {f"{epoch} {n}": weight for n, weight in enumerate(weights)}
        with aside(path) as file:
            np.savez(file, rows=self.rows, kept=list(self.kept), **arrays)
        self.saved = time.monotonic()

    def restore(self) -> None:
        if not (self.checkpoint and is_intact_zip(self.checkpoint)):
            return
        with np.load(self.checkpoint) as arrays:
            for n, variable in enumerate(self.variables()):
                variable.assign(arrays[f"state {n}"])
            self.rows = arrays["rows"].tolist()
            numbers = range(len(self.model.weights))
            for epoch in arrays["kept"].tolist():
                self.kept[epoch] = [arrays[f"{epoch} {n}"] for n in numbers]
            if self.average:
                self.average.weights = [arrays[f"average {n}"] for n in numbers]
