"""Runs a keras-tuner search that survives a kill, and keeps the best weights alone.

keras-tuner's own folder is not trusted for resuming: `GridSearch` fails on it, and no tuner checks
that the space is the same. The tuner starts afresh with the same seed instead, and trainings that
are in the journal are answered from it.
"""

import gc
import tempfile
from math import prod
from pathlib import Path
from typing import Any

import keras_tuner
from pydantic import TypeAdapter

from tfbach import progress
from tfbach.errors import TfbachError
from tfbach.files import remove, write_text
from tfbach.runs.run import TRIALS
from tfbach.tables import write_csv
from tfbach.training.fitting import DivergedError, Fitted, fit
from tfbach.training.folds import read_fitted, write_fitted
from tfbach.training.hypermodel import HyperModel
from tfbach.training.space import Space
from tfbach.training.study import Study
from tfbach.training.tracking import Tracker
from tfbach.training.trials import Trial, best_trial, trials_frame

TUNERS = {
    "grid": keras_tuner.GridSearch,
    "random": keras_tuner.RandomSearch,
    "bayesian": keras_tuner.BayesianOptimization,
    "hyperband": keras_tuner.Hyperband,
}
DEFAULT_TRAININGS = 20

_JOURNAL = TypeAdapter(list[Trial])


class Search:
    """One search in one work folder.

    Attributes:
        trials: Every result so far, in the order they were found.
    """

    def __init__(self, study: Study, space: Space, work: Path, tracker: Tracker) -> None:
        rest = dict(space)
        patiences = rest.pop("patience", None)
        self.patiences = (
            patiences if isinstance(patiences, list) else [study.plan.settings.patience]
        )
        self.hypermodel = HyperModel(study, rest)
        self.work, self.tracker = work, tracker
        self.journal = work / "trials.json"
        self.trials = (
            _JOURNAL.validate_json(self.journal.read_bytes()) if self.journal.exists() else []
        )

    def run(self, algorithm: str, most: int | None) -> tuple[Trial, Fitted]:
        """Searches to the end, and returns the best result and its weights."""
        settings, space = self.hypermodel.study.plan.settings, self.hypermodel.space
        sizes = [len(values) if isinstance(values, list) else 0 for values in space.values()]
        if algorithm == "hyperband":
            limit, total = {"max_epochs": settings.epochs}, 0
        else:
            most = most or (None if algorithm == "grid" else DEFAULT_TRAININGS)
            limit = {"max_trials": most}  # type: ignore[dict-item]
            total = min(filter(None, [most, prod(sizes)]), default=0)
        search = self

        class Tuner(TUNERS[algorithm]):  # type: ignore[valid-type,misc]
            def run_trial(self, trial: Any, *args: Any, **kwargs: Any) -> dict[str, float]:
                try:
                    best = best_trial(search.results(trial.hyperparameters))
                except Exception as error:  # keras-tuner would print it, and go on without it.
                    raise keras_tuner.errors.FatalError from error
                advance(1)
                return {"val_accuracy": (best and best.val_accuracy) or 0.0}

        with tempfile.TemporaryDirectory() as folder, progress.task("Searching", total) as advance:
            seed = settings.seed + 1  # keras-tuner takes 0 to mean no seed.
            tuner = Tuner(self.hypermodel, "val_accuracy", seed=seed, directory=folder, **limit)
            try:
                tuner.search(verbose=0)
            except keras_tuner.errors.FatalError as error:
                raise error.__cause__ or error from None
        if not (winner := best_trial(self.trials)):
            raise TfbachError("The loss turned NaN in every trial. Search lower learning rates.")
        return winner, read_fitted(self._weights(winner))

    def results(self, hp: keras_tuner.HyperParameters) -> list[Trial]:
        """Returns one training's results, from the journal if it has them."""
        settings = self.hypermodel.settings(hp)
        chosen = {name: getattr(settings, name) for name in (*self.hypermodel.space, "epochs")}
        if known := [trial for trial in self.trials if chosen.items() <= trial.values.items()]:
            return known
        number = len(self.trials) // len(self.patiences) + 1
        feed, name = self.hypermodel.feed(settings), f"Training {number}"
        fits = fit(self.hypermodel.build(hp), feed, settings, self.patiences, description=name)
        gc.collect()  # A Keras model is a cycle, and this one may hold a gigabyte.
        results = [(_trial(number, chosen | {"patience": p}, fits[p]), fits[p]) for p in fits]
        self._keep(results)
        for trial, fitted in results:
            history = fitted.history if isinstance(fitted, Fitted) else None
            figures = {f"kept_{k}" if "val" in k else k: v for k, v in trial.figures().items()}
            self.tracker.log_trial(trial.name, trial.values, figures, history)
        return [trial for trial, _ in results]

    def _keep(self, results: list[tuple[Trial, Fitted | DivergedError]]) -> None:
        """Writes in an order that always leaves the weights of the journal's best on disk."""
        self.trials += [trial for trial, _ in results]
        best = best_trial(self.trials)
        for trial, fitted in results:
            if trial is best and isinstance(fitted, Fitted):
                write_fitted(fitted, self._weights(trial))
        write_text(self.journal, _JOURNAL.dump_json(self.trials).decode())
        for path in self.work.glob("trial-*.npz"):
            if not best or path != self._weights(best):
                remove(path)
        write_csv(trials_frame(self.trials), self.work.parent / TRIALS)

    def _weights(self, trial: Trial) -> Path:
        return self.work / f"{trial.name}.npz"


def _trial(number: int, values: dict[str, Any], fitted: Fitted | DivergedError) -> Trial:
    if isinstance(fitted, DivergedError):
        return Trial(training=number, values=values)
    kept = fitted.history.iloc[fitted.epoch - 1]
    return Trial(
        training=number,
        values=values,
        val_accuracy=round(kept["val_accuracy"], 6),
        val_loss=kept["val_loss"],
        kept_epoch=fitted.epoch,
        epochs_run=len(fitted.history),
        seconds=fitted.seconds,
    )
