"""Opens the MLflow store, and makes a new SQLite one whole or not at all.

MLflow makes its tables in dozens of transactions, and cannot open a store that has only some.
"""

import os
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock

EXPERIMENT = "tfbach"
# Asks `mlflow ui` for its pages on training runs, and not those on language models.
_KIND = ("mlflow.experimentKind", "custom_model_development")
# MLflow fills these tables itself while it makes a store.
_BOOKKEEPING = {"alembic_version", "workspaces"}


def _import_mlflow() -> Any:
    # MLflow reads these on import. It would send telemetry, and wait minutes for a dead server.
    os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")
    os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "ERROR")
    os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
    import mlflow

    return mlflow


def open_client() -> Any:
    """Returns an `MlflowClient` of the store that the user has set, or else of `./mlflow.db`."""
    mlflow = _import_mlflow()
    from sqlalchemy import make_url

    uri = mlflow.get_tracking_uri() if mlflow.is_tracking_uri_set() else _uri(Path("mlflow.db"))
    if uri.startswith("sqlite:///"):
        url = make_url(uri)
        if url.database and url.database != ":memory:" and "uri" not in url.query:
            _create_if_blank(Path(url.database))
    return mlflow.MlflowClient(uri)


def users_run() -> str | None:
    """Returns the id of the run that the user has open, with `mlflow.start_run` or `mlflow run`."""
    run = _import_mlflow().active_run()
    return run.info.run_id if run else os.environ.get("MLFLOW_RUN_ID")


def experiment_id(client: Any) -> str:
    """Returns the experiment that the user has chosen, or else `tfbach`, ready to take runs."""
    # `mlflow.set_experiment` sets this variable too.
    if chosen := os.environ.get("MLFLOW_EXPERIMENT_ID"):
        experiment = client.get_experiment(chosen)
    else:
        name = os.environ.get("MLFLOW_EXPERIMENT_NAME") or EXPERIMENT
        if not client.get_experiment_by_name(name):
            with unless_it_exists():  # Another command may be creating it too.
                client.create_experiment(name, tags=dict([_KIND]))
        experiment = client.get_experiment_by_name(name)
    number = experiment.experiment_id
    if experiment.lifecycle_stage != "active":
        # A deleted experiment keeps its name. Its runs come back with it, and are deleted again.
        client.restore_experiment(number)
        while runs := client.search_runs([number]):
            for run in runs:
                client.delete_run(run.info.run_id)
    if _KIND[0] not in experiment.tags:
        client.set_experiment_tag(number, *_KIND)
    return number


@contextmanager
def unless_it_exists() -> Iterator[None]:
    """Ignores MLflow's error for creating an experiment or model that exists already."""
    from mlflow.exceptions import MlflowException

    try:
        yield
    except MlflowException as error:
        if error.error_code != "RESOURCE_ALREADY_EXISTS":
            raise


def _uri(path: Path) -> str:
    return f"sqlite:///{path.resolve().as_posix()}"


def _create_if_blank(path: Path) -> None:
    import mlflow

    if not _is_blank(path):
        return
    lock = path.with_name(f".{path.name}.lock")
    with FileLock(lock), tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        if _is_blank(path):  # Another command may have made it while this one waited.
            new = Path(folder, "mlflow.db")
            mlflow.MlflowClient(_uri(new)).get_experiment("0")
            # A backup is one transaction. A rename could meet the journal of a killed process.
            with closing(sqlite3.connect(new)) as whole, closing(sqlite3.connect(path)) as store:
                whole.backup(store)
    lock.unlink(missing_ok=True)


def _is_blank(path: Path) -> bool:
    """Tells whether a store is missing, or was left half made with nothing logged in it."""
    if not path.exists():
        return True
    with closing(sqlite3.connect(path, timeout=60)) as store:
        names = store.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
        tables = {name for (name,) in names}
        if tables and "experiments" not in tables:  # It is another program's database.
            return False
        quoted = (name.replace('"', '""') for name in tables - _BOOKKEEPING)
        return not any(store.execute(f'SELECT 1 FROM "{n}" LIMIT 1').fetchone() for n in quoted)
