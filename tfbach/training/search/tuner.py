"""Runs a keras-tuner search that survives a kill, alone or as a chief or a worker.

keras-tuner's own folder is not trusted for resuming: `GridSearch` fails on it, and no tuner checks
that the space is the same. The tuner starts afresh with the same seed instead, and trainings that
are in the journal are answered from it.
"""

import tempfile
import time
from math import prod
from pathlib import Path
from typing import Any

import grpc
import keras_tuner

from tfbach import progress
from tfbach.errors import TfbachError
from tfbach.runs.run import TRIALS, TRIALS_TABLE
from tfbach.runs.tracking import Tracker
from tfbach.runs.used_settings import used_settings
from tfbach.tables import write_csv
from tfbach.training.encoded_cohort import FoldModel
from tfbach.training.fit import Fit
from tfbach.training.plan import Plan
from tfbach.training.search import distributed
from tfbach.training.search.hypermodel import HyperModel
from tfbach.training.search.journal import Journal
from tfbach.training.search.space import Space, listed_values
from tfbach.training.search.trials import Trial, best_trial, paper_table, trials_frame

TUNERS = {
    "grid": keras_tuner.GridSearch,
    "random": keras_tuner.RandomSearch,
    "bayesian": keras_tuner.BayesianOptimization,
    "hyperband": keras_tuner.Hyperband,
}
DEFAULT_TRAININGS = 20


class _ChiefFinishedError(Exception):
    """The search ended while this worker was getting ready."""


class Search:
    """One search in one work folder."""

    def __init__(self, plan: Plan, space: Space, work: Path, tracker: Tracker) -> None:
        self.patiences = listed_values(space, "patience", plan.settings.patience)
        self.hypermodel = HyperModel(plan, {n: v for n, v in space.items() if n != "patience"})
        self.plan, self.work, self.tracker, self.journal = plan, work, tracker, Journal(work)

    def run(self, algorithm: str, most: int | None) -> None:
        """Searches to the end."""
        space, role = self.hypermodel.space, distributed.role()
        sizes = [len(values) if isinstance(values, list) else 0 for values in space.values()]
        if algorithm == "hyperband":
            limit, total = {"max_epochs": self.plan.settings.epochs}, 0
        else:
            most = most or (None if algorithm == "grid" else DEFAULT_TRAININGS)
            limit = {"max_trials": most}
            total = min(filter(None, [most, prod(sizes)]), default=0)
        search, shown = self, 0

        def show() -> None:
            nonlocal shown
            done = len(self.journal.trials()) // len(self.patiences)
            advance(done - shown)
            shown = done

        class Tuner(TUNERS[algorithm]):  # type: ignore[valid-type,misc]
            def pre_create_trial(self) -> None:
                if role == "worker":
                    search.wait_for_chief(self.oracle)

            def run_trial(self, trial: Any, *args: Any, **kwargs: Any) -> dict[str, float]:
                try:
                    best = best_trial(search.results(trial.hyperparameters))
                except Exception as error:  # keras-tuner would only print it, and skip the trial.
                    raise keras_tuner.errors.FatalError from error
                show()
                return {"val_accuracy": (best and best.val_accuracy) or 0.0}

        with tempfile.TemporaryDirectory() as folder, progress.task("Searching", total) as advance:
            seed = self.plan.settings.seed + 1  # keras-tuner takes 0 to mean no seed.
            tuner = Tuner(self.hypermodel, "val_accuracy", seed=seed, directory=folder, **limit)
            try:
                if role == "chief":
                    distributed.serve(tuner.oracle, show)
                else:
                    tuner.search(verbose=0)
            except keras_tuner.errors.FatalError as error:
                raise error.__cause__ or error from None
            except _ChiefFinishedError:
                return
            except grpc.RpcError as error:
                raise TfbachError(
                    f"{distributed.address()}: the chief does not answer, or has been restarted. "
                    "Check the address, and give this worker's command again."
                ) from error

    def wait_for_chief(self, client: Any) -> None:
        """Waits for the chief. keras-tuner's client would wait an hour if the chief had ended."""
        from keras_tuner.src import protos

        deadline = time.monotonic() + distributed.CHIEF_SECONDS
        while self.work.exists():
            time.sleep(0.05)  # A worker that has no trial yet asks again at once.
            try:
                return client.stub.GetSpace(protos.get_service().GetSpaceRequest(), timeout=30)
            except grpc.RpcError:
                if time.monotonic() > deadline:
                    raise
        raise _ChiefFinishedError

    def results(self, hp: keras_tuner.HyperParameters) -> list[Trial]:
        """Returns one training's results, from the journal if it has them."""
        settings, earlier = self.hypermodel.settings(hp), self.journal.trials()
        chosen = {name: getattr(settings, name) for name in (*self.hypermodel.space, "epochs")}
        if known := [trial for trial in earlier if chosen.items() <= trial.values.items()]:
            return known
        name = f"Training {len(earlier) // len(self.patiences) + 1}"
        fits = self.hypermodel.train(settings, self.patiences, description=name)
        trials = self.journal.add(chosen, fits)
        for trial, fit in zip(trials, fits.values(), strict=True):
            history = fit.history if isinstance(fit, Fit) else None
            figures = {f"kept_{k}" if "val" in k else k: v for k, v in trial.figures().items()}
            self.tracker.log_trial(trial.name, trial.values, figures, history)
        return trials

    def winner(self) -> tuple[FoldModel, str]:
        """Writes the tables of results. Returns the best one's model, and a note on it."""
        trials, out = self.journal.trials(), self.plan.out
        if not (best := best_trial(trials)):
            raise TfbachError("The loss turned NaN in every trial. Search lower learning rates.")
        write_csv(trials_frame(trials), out / TRIALS)
        write_csv(paper_table(trials, list(self.hypermodel.space)), out / TRIALS_TABLE)
        settings = self.plan.settings.replace(**best.values)
        used = used_settings(self.plan.command, settings)
        chosen = ", ".join(f"{name} {value}" for name, value in best.values.items() if name in used)
        note = (
            f"The best of {len(trials)} results on validation data ({chosen}). No other was "
            "scored on the test part."
        )
        return self.hypermodel.restore(settings, self.journal.fit(best)), note
