"""Logs runs to MLflow. A fault in tracking is a warning, and never costs a trained model."""

import logging
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from tfbach.errors import gist
from tfbach.files import printable, write_text
from tfbach.runs.mlflow_store import open_client, unless_it_exists
from tfbach.runs.run import Run

EXPERIMENT = "tfbach"
# Without this tag, `mlflow ui` opens on its pages for language models.
_KIND = {"mlflow.experimentKind": "custom_model_development"}
_WEIGHTS = (".keras", ".npz", ".zip")

log = logging.getLogger(__name__)


class Tracker:
    """One MLflow run, which is opened when it is first needed.

    Args:
        out: The run's folder.
        memo: A file that keeps the run's id, so that a restart goes on in the same MLflow run.
        name: The MLflow run's name. By default, the folder's.
    """

    def __init__(self, out: Path, memo: Path | None = None, name: str | None = None) -> None:
        self._out = out.resolve()
        self._name = printable(name or self._out.name)
        self._memo = memo
        self._failed = False

    def open(self) -> None:
        """Opens the MLflow run now, so that a fault of the store shows before long work."""
        with self._warning_on_failure():
            _ = self.run_id

    def log_trial(
        self,
        name: str,
        values: Mapping[str, Any],
        metrics: Mapping[str, float],
        history: pd.DataFrame | None,
    ) -> None:
        """Logs one result of a search as a nested run. It has no history if it diverged."""
        with self._warning_on_failure():
            if not self._failed:
                run_id = self._create(name, {"mlflow.parentRunId": self.run_id})
                self._log(run_id, values, metrics, history)
                self.client.set_terminated(run_id, "FAILED" if history is None else "FINISHED")

    def log_run(self, run: Run) -> None:
        """Logs a finished run: settings, data, versions, curves, metrics and its small files."""
        with self._warning_on_failure():
            record = run.record
            facts = {"command": record.command, "data_fingerprint": record.data}
            versions = {f"version_{name}": number for name, number in record.versions.items()}
            values = run.used_settings | facts | versions
            self._log(self.run_id, values, _test_figures(run), run.history)
            self.client.set_tag(self.run_id, "split", run.metrics["split"])
            for path in sorted(run.folder.iterdir()):
                if path.is_file() and path.suffix not in _WEIGHTS:
                    self.client.log_artifact(self.run_id, str(path))
            self.client.set_terminated(self.run_id)

    @cached_property
    def run_id(self) -> str:
        """The id of the MLflow run."""
        if self._memo and self._memo.exists():
            uri, _, run_id = self._memo.read_text(encoding="utf-8").rpartition(" ")
            if uri == self._store_key():
                return run_id
        run_id = self._create(self._name, {"folder": printable(str(self._out))})
        if self._memo and self._memo.parent.exists():
            write_text(self._memo, f"{self._store_key()} {run_id}")
        return run_id

    def _store_key(self) -> str:
        return (
            self._experiment_id + self.client.get_experiment(self._experiment_id).artifact_location
        )

    @cached_property
    def client(self) -> Any:
        """The `MlflowClient` of the store."""
        return open_client()

    @cached_property
    def _experiment_id(self) -> str:
        name = os.environ.get("MLFLOW_EXPERIMENT_NAME") or EXPERIMENT
        if not self.client.get_experiment_by_name(name):
            with unless_it_exists():  # Another command may be creating it too.
                self.client.create_experiment(name, tags=_KIND)
        return self.client.get_experiment_by_name(name).experiment_id

    def _create(self, name: str, tags: dict[str, str]) -> str:
        return self.client.create_run(self._experiment_id, run_name=name, tags=tags).info.run_id

    def _log(
        self,
        run_id: str,
        values: Mapping[str, Any],
        metrics: Mapping[str, float],
        history: pd.DataFrame | None,
    ) -> None:
        client = self.client  # This turns telemetry off, which must precede the import.
        from mlflow.entities import Metric, Param

        now = int(time.time() * 1000)
        points = [Metric(name, value, now, 0) for name, value in metrics.items()]
        for row in [] if history is None else history.to_dict("records"):
            fold, epoch = row.pop("fold", 1), row.pop("epoch")
            prefix = "" if fold == 1 else f"fold_{fold}/"
            points += [
                Metric(f"{prefix}{name}", row[name], now, epoch)
                for name in row
                if pd.notna(row[name])
            ]
        client.log_batch(run_id, points, [Param(name, str(values[name])) for name in values])

    @contextmanager
    def _warning_on_failure(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # A store can fail in any way that its database or server can.
            self._failed = True
            log.warning(
                "MLflow could not be written to (%s). Nothing in %s is affected. Check "
                "MLFLOW_TRACKING_URI.",
                gist(error),
                self._out,
            )


def _test_figures(run: Run) -> dict[str, float]:
    """Returns the figures that are defined, under names that MLflow accepts."""
    metrics = run.metrics
    figures = {
        f"test_{name}": metrics[name] for name in ("n", "accuracy", "balanced_accuracy", "auc")
    }
    for number, name in enumerate(run.classes):
        shown = name if name.isalnum() else f"class_{number}"
        for figure in ("sensitivity", "specificity"):
            figures[f"test_{figure}/{shown}"] = metrics["per_class"][name][figure]
    for name in ("coverage", "share", "accuracy_unflagged"):
        figures[f"test_review/{name}"] = (metrics["review"] or {}).get(name)
    figures["training_seconds"] = metrics["training_seconds"]
    return {name: value for name, value in figures.items() if value is not None}
