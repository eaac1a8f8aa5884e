"""Logs runs to MLflow. A fault in tracking is a warning, and never costs a trained model."""

import json
import logging
import os
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from math import isfinite
from pathlib import Path
from typing import Any

import pandas as pd

from tfbach.cohort.cohort import Cohort
from tfbach.errors import gist
from tfbach.files import printable, write_text
from tfbach.runs.mlflow_store import experiment_id, open_client, users_run
from tfbach.runs.run import Run

_WEIGHTS = (".keras", ".npz", ".zip")
_FOLDER = "folder"
_BLOCKS = {
    "review": ("coverage", "share", "accuracy_unflagged"),
    "carcinoma": ("sensitivity", "specificity", "auc"),
    "operating_point": ("sensitivity", "specificity"),
    "by_colour": ("balanced_accuracy",),
}

Point = tuple[str, int, float]  # A metric's name, step and value.

log = logging.getLogger(__name__)


class Tracker:
    """One MLflow run, which is opened when it is first needed.

    If the user has a run open, that is the one, and it stays open. If it already holds another
    tfbach run, this one is nested under it.

    Args:
        out: The run's folder.
        memo: A file that keeps the run's id, so that a restart goes on in the same MLflow run.
        name: The MLflow run's name. By default, the folder's.
        enabled: If false, nothing is logged, and MLflow is not imported.
    """

    def __init__(
        self, out: Path, memo: Path | None = None, name: str | None = None, *, enabled: bool = True
    ) -> None:
        self._out = out.resolve()
        self._name = printable(name or self._out.name)
        self._memo, self._enabled, self._failed = memo, enabled, False

    @contextmanager
    def running(self, cohort: Cohort) -> Iterator[None]:
        """Starts the MLflow run with its data set, and ends it as the block ends."""
        self._safely(self._start, cohort)
        try:
            yield
        except BaseException as error:
            self._safely(self.end, "FAILED" if isinstance(error, Exception) else "KILLED")
            raise
        self._safely(self.end)

    def end(self, status: str = "FINISHED") -> None:
        """Ends the MLflow run, unless it is the user's own."""
        if self.run_id != users_run():
            self.client.set_terminated(self.run_id, status)

    def log_settings(self, settings: Mapping[str, Any]) -> None:
        """Logs parameters."""
        self._safely(lambda: self._log(self.run_id, settings))

    def log_epoch(self, fold: int, epoch: int, curves: Mapping[str, float]) -> None:
        """Logs one epoch's points of the learning curves."""
        self._safely(lambda: self._log(self.run_id, points=_points(fold, epoch, curves)))

    def log_trial(
        self,
        name: str,
        values: Mapping[str, Any],
        metrics: Mapping[str, float],
        history: pd.DataFrame | None,
    ) -> None:
        """Logs one result of a search as a nested run. It has no history if it diverged."""

        def nested() -> None:
            run_id = self._create(name, {"mlflow.parentRunId": self.run_id})
            self._log(run_id, values, [(n, 0, v) for n, v in metrics.items()] + _curves(history))
            self.client.set_terminated(run_id, "FAILED" if history is None else "FINISHED")

        self._safely(nested)

    def log_run(self, run: Run) -> None:
        """Logs what a finished run adds: versions, figures, small files and any missing curves."""
        self._failed = False  # The store may be back.
        self._safely(self._finish, run)

    @cached_property
    def client(self) -> Any:
        """The `MlflowClient` of the store."""
        return open_client()

    @cached_property
    def run_id(self) -> str:
        """The id of the MLflow run."""
        tags = {_FOLDER: printable(str(self._out))}
        if users := users_run():
            if self.client.get_run(users).data.tags.get(_FOLDER, tags[_FOLDER]) == tags[_FOLDER]:
                self.client.set_tag(users, _FOLDER, tags[_FOLDER])
                return users
            tags["mlflow.parentRunId"] = users
        store = self._experiment + self.client.get_experiment(self._experiment).artifact_location
        if self._memo and self._memo.exists():
            known, _, run_id = self._memo.read_text(encoding="utf-8").rpartition(" ")
            if known == store and self.client.get_run(run_id).info.lifecycle_stage == "active":
                return run_id
        run_id = self._create(self._name, tags)
        if self._memo and self._memo.parent.exists():
            write_text(self._memo, f"{store} {run_id}")
        return run_id

    @cached_property
    def _experiment(self) -> str:
        users = users_run()
        return (
            self.client.get_run(users).info.experiment_id if users else experiment_id(self.client)
        )

    def _create(self, name: str, tags: dict[str, str]) -> str:
        from mlflow.tracking.context.registry import resolve_tags  # The user, source and commit.

        tags = {key: printable(value) for key, value in resolve_tags(tags).items()}
        if Path(tags.get("mlflow.source.name", "")).name in ("tfbach", "__main__.py"):
            tags["mlflow.source.name"] = " ".join(["tfbach", *sys.argv[1:2]])
        return self.client.create_run(self._experiment, run_name=name, tags=tags).info.run_id

    def _start(self, cohort: Cohort) -> None:
        client, run_id = self.client, self.run_id  # This turns telemetry off before the import.
        from mlflow.entities import Dataset, DatasetInput, InputTag

        client.update_run(run_id, "RUNNING")
        source = json.dumps({"uri": printable(os.fspath(cohort.source.resolve()))})
        profile = json.dumps({"num_rows": len(cohort.samples)})
        data = Dataset(cohort.name, cohort.fingerprint()[:16], "local", source, profile=profile)
        client.log_inputs(run_id, [DatasetInput(data, [InputTag("mlflow.data.context", "train")])])

    def _finish(self, run: Run) -> None:
        client, record, curves = self.client, run.record, _curves(run.history)
        logged = {
            (name, point.step)
            for name in {name for name, _, _ in curves}
            for point in client.get_metric_history(self.run_id, name)
        }
        points = [(name, 0, value) for name, value in _test_figures(run).items()]
        facts = {"command": record.command, "data_fingerprint": record.data}
        versions = {f"version_{name}": number for name, number in record.versions.items()}
        points += [point for point in curves if point[:2] not in logged]
        self._log(self.run_id, run.used_settings | facts | versions, points)
        client.set_tag(self.run_id, "split", run.metrics["split"])
        for path in sorted([*run.folder.iterdir(), *run.folder.glob("figures/*")]):
            if path.is_file() and path.suffix not in _WEIGHTS:
                inner = None if path.parent == run.folder else path.parent.name
                client.log_artifact(self.run_id, str(path), inner)

    def _log(
        self, run_id: str, values: Mapping[str, Any] = {}, points: Sequence[Point] = ()
    ) -> None:
        from mlflow.entities import Metric, Param

        # MLflow refuses a second value for a parameter, such as one that the user has logged.
        taken = self.client.get_run(run_id).data.params if values else {}
        params = [Param(name, str(values[name])) for name in values if name not in taken]
        now = int(time.time() * 1000)
        self.client.log_batch(run_id, [Metric(n, v, now, step) for n, step, v in points], params)

    def _safely(self, work: Callable[..., None], *arguments: Any) -> None:
        """Does some logging. After a fault it warns, and logs nothing until the run is finished."""
        if self._failed or not self._enabled:
            return
        try:
            work(*arguments)
        except Exception as error:  # A store can fail in any way that its database or server can.
            self._failed = True
            log.warning(
                "MLflow could not be written to (%s). Nothing in %s is affected. Check "
                "MLFLOW_TRACKING_URI, or give --no-track.",
                gist(error),
                self._out,
            )


def _points(fold: int, epoch: int, curves: Mapping[str, float]) -> list[Point]:
    prefix = "" if fold == 1 else f"fold_{fold}/"
    return [(prefix + name, epoch, value) for name, value in curves.items() if isfinite(value)]


def _curves(history: pd.DataFrame | None) -> list[Point]:
    rows = [] if history is None else history.to_dict("records")
    return [point for row in rows for point in _points(row.pop("fold", 1), row.pop("epoch"), row)]


def _test_figures(run: Run) -> dict[str, float]:
    """Returns the figures that are defined, under names that MLflow accepts."""
    metrics = run.metrics
    overall = ("n", "accuracy", "balanced_accuracy", "auc", "f1", "kappa")
    figures = {f"test_{name}": metrics[name] for name in overall}
    for number, name in enumerate(run.classes):
        shown = name if name.isalnum() else f"class_{number}"
        for figure in ("sensitivity", "specificity"):
            figures[f"test_{figure}/{shown}"] = metrics["per_class"][name][figure]
    for block, names in _BLOCKS.items():
        figures |= {f"test_{block}/{name}": (metrics[block] or {}).get(name) for name in names}
    figures["training_seconds"] = metrics["training_seconds"]
    return {name: value for name, value in figures.items() if value is not None}
