"""The head as a `keras_tuner.HyperModel`."""

from typing import Any

import keras
import keras_tuner

from tfbach.config import Settings
from tfbach.models.graph import build_head
from tfbach.training.batches import Feed, feature_feed
from tfbach.training.fitting import compile_model
from tfbach.training.space import Range, Space
from tfbach.training.study import Study


class HyperModel(keras_tuner.HyperModel):
    """Builds and fits heads on a cohort's cached features. It never touches the test part.

    `tfbach.hypermodel` makes one. It brings its own data, so `tuner.search()` needs none.
    """

    def __init__(self, study: Study, space: Space) -> None:
        super().__init__(name="tfbach")
        self.study = study
        self.space = space

    def declare_hyperparameters(self, hp: keras_tuner.HyperParameters) -> None:
        self.settings(hp)

    def settings(self, hp: keras_tuner.HyperParameters) -> Settings:
        """Returns a trial's settings. Hyperband's budget for the trial sets its epochs."""
        values = {name: _declare(hp, name, values) for name, values in self.space.items()}
        if "tuner/epochs" in hp.values:
            values["epochs"] = hp.values["tuner/epochs"]
        return self.study.plan.settings.replace(**values)

    def feed(self, settings: Settings) -> Feed:
        """Returns the training and validation data in the order of these settings."""
        fold, examples = self.study.plan.split.folds[0], self.study.examples
        return feature_feed(examples(fold.train), examples(fold.validation), settings)

    def build(self, hp: keras_tuner.HyperParameters) -> keras.Model:
        settings = self.settings(hp)
        head = build_head(self.study.width, len(self.study.plan.classes), settings)
        return compile_model(head, settings)

    def fit(
        self, hp: keras_tuner.HyperParameters, model: keras.Model, **kwargs: Any
    ) -> keras.callbacks.History:
        settings = self.settings(hp)
        if settings.patience:
            stopping = keras.callbacks.EarlyStopping(patience=settings.patience)
            kwargs["callbacks"] = [*kwargs.get("callbacks", ()), stopping]
        return self.feed(settings).fit(model, **{"epochs": settings.epochs} | kwargs)


def _declare(hp: keras_tuner.HyperParameters, name: str, values: list[Any] | Range) -> Any:
    if not isinstance(values, Range):
        return hp.Choice(name, values)
    number = hp.Int if isinstance(values.min, int) else hp.Float
    return number(name, values.min, values.max, values.step, "log" if values.log else "linear")
