"""The head as a `keras_tuner.HyperModel`."""

from collections.abc import Sequence
from dataclasses import replace
from math import ceil
from typing import Any

import keras
import keras_tuner

from tfbach.config import Settings
from tfbach.extraction.encoding import Encoding
from tfbach.setting_groups import settings_under
from tfbach.training.batches import Examples, feature_feed
from tfbach.training.encoded_cohort import EncodedCohort, FoldModel, encode_cohort
from tfbach.training.fine_tuning import FineTuning, fine_tuned_model, new_fine_tuning
from tfbach.training.fit import Fit, Fits
from tfbach.training.folds import frozen_model
from tfbach.training.heads import fit_head, is_solved, new_head
from tfbach.training.linear import fit_linear
from tfbach.training.pixel_feeds import check_readable, sample_feed
from tfbach.training.plan import Plan
from tfbach.training.provenance import record_model
from tfbach.training.search.space import Range, Space
from tfbach.training.witnesses import warm_up


class HyperModel(keras_tuner.HyperModel):
    """Builds and fits heads, or with `fine_tune` whole models. It never touches the test part.

    `tfbach.hypermodel` makes one. It brings its own data, so `tuner.search()` needs none.
    """

    def __init__(self, plan: Plan, space: Space) -> None:
        super().__init__(name="tfbach")
        self.plan = plan
        self.space = space
        self._encoded: EncodedCohort | None = None
        if plan.settings.fine_tune:
            check_readable(plan)
        else:
            self.encoded(self.settings(keras_tuner.HyperParameters()))

    def declare_hyperparameters(self, hp: keras_tuner.HyperParameters) -> None:
        self.settings(hp)

    def settings(self, hp: keras_tuner.HyperParameters) -> Settings:
        """Returns a trial's settings. Hyperband's budget for the trial sets its epochs."""
        values = {name: _declare(hp, name, values) for name, values in self.space.items()}
        if "tuner/epochs" in hp.values:
            values["epochs"] = hp.values["tuner/epochs"]
        return self.plan.settings.replace(**values)

    def encoded(self, settings: Settings) -> EncodedCohort:
        """Returns the features for a trial's settings, and encodes any view that is new."""
        plan, last = replace(self.plan, settings=settings), self._encoded
        names = set(settings_under("Features"))
        if last and settings.model_dump(include=names) == last.plan.settings.model_dump(
            include=names
        ):
            self._encoded = replace(last, plan=plan)
        else:
            self._encoded = encode_cohort(plan, Encoding(settings))
        return self._encoded

    def examples(self, settings: Settings) -> tuple[Examples, Examples]:
        """Returns a trial's training and validation data."""
        encoded, (fold,) = self.encoded(settings), self.plan.split.folds
        return encoded.examples(fold.train), encoded.examples(fold.validation)

    def train(self, settings: Settings, patiences: Sequence[int], **how: Any) -> Fits:
        """Trains a new model, and returns the result of each stopping rule."""
        if settings.fine_tune:
            return self._fine_tuning(settings).fit(patiences, **how)
        return fit_head(*self.examples(settings), settings, patiences, **how)

    def restore(self, settings: Settings, fit: Fit) -> FoldModel:
        """Returns the model that `train` gave for these settings."""
        (fold,) = self.plan.split.folds
        if settings.fine_tune:
            return fine_tuned_model(replace(self.plan, settings=settings), fold, fit)
        return frozen_model(self.encoded(settings), fold, fit)

    def _fine_tuning(self, settings: Settings) -> FineTuning:
        return new_fine_tuning(replace(self.plan, settings=settings), self.plan.split.folds[0])

    def build(self, hp: keras_tuner.HyperParameters) -> keras.Model:
        settings = self.settings(hp)
        if settings.fine_tune:
            model = self._fine_tuning(settings).model
        else:
            model = new_head(self.examples(settings)[0], settings)
        record_model(model, settings.stated(), self.plan.split.folds[0])
        return model

    def fit(self, hp: keras_tuner.HyperParameters, model: keras.Model, **kwargs: Any) -> Any:
        settings = self.settings(hp)
        if is_solved(settings):
            figures = (
                fit_linear(model, *self.examples(settings), settings).history.iloc[0].to_dict()
            )
            # As one epoch, so that the tuner's callback saves the weights.
            keras.callbacks.CallbackList(kwargs.get("callbacks"), model=model).on_epoch_end(
                0, figures
            )
            return figures
        if settings.fine_tune:
            feed = sample_feed(replace(self.plan, settings=settings), self.plan.split.folds[0])
        else:
            warm_up(model, self.examples(settings)[0], settings)
            feed = feature_feed(*self.examples(settings), settings)
        if settings.patience:
            epochs = settings.patience * ceil(settings.validate_every / feed.steps)
            stopping = keras.callbacks.EarlyStopping(patience=epochs)
            kwargs["callbacks"] = [*kwargs.get("callbacks", ()), stopping]
        return feed.fit(model, **{"epochs": settings.epochs} | kwargs)


def _declare(hp: keras_tuner.HyperParameters, name: str, values: list[Any] | Range) -> Any:
    if not isinstance(values, Range):
        return hp.Choice(name, values)
    number = hp.Int if isinstance(values.min, int) else hp.Float
    return number(name, values.min, values.max, values.step, "log" if values.log else "linear")
