import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
import sqlalchemy

from tfbach.runs import tracking
from tfbach.runs.mlflow_store import open_client
from tfbach.runs.tracking import Tracker


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path / 'mlflow.db'}")
    return tmp_path / "mlflow.db"


def break_off(make):
    """Runs `make` until MLflow is in the middle of rebuilding one of its tables."""

    def stop(connection, cursor, statement, *rest):
        if statement.strip().startswith(("INSERT INTO _alembic_tmp", "DROP TABLE _alembic_tmp")):
            raise OSError("disk full")

    sqlalchemy.event.listen(sqlalchemy.Engine, "before_cursor_execute", stop)
    with pytest.raises(OSError, match="disk full"):
        make()
    sqlalchemy.event.remove(sqlalchemy.Engine, "before_cursor_execute", stop)


def test_a_creation_that_breaks_off_leaves_no_store(store):
    break_off(open_client)
    assert not store.exists()


def test_commands_that_start_together_on_a_half_made_store_are_all_logged(store):
    import mlflow

    break_off(lambda: mlflow.MlflowClient().get_experiment("0"))
    assert store.stat().st_size
    with ThreadPoolExecutor() as pool:
        ids = set(pool.map(lambda name: Tracker(store.parent / name).run_id, "abc"))
    client = open_client()
    runs = client.search_runs([client.get_experiment_by_name("tfbach").experiment_id])
    assert ({run.info.run_id for run in runs}, len(ids)) == (ids, 3)


def test_a_broken_store_that_holds_anything_is_not_replaced(store, monkeypatch):
    warnings = []
    monkeypatch.setattr(tracking.log, "warning", lambda text, *_: warnings.append(text))
    with closing(sqlite3.connect(store)) as database:
        database.executescript(
            "CREATE TABLE experiments (name); INSERT INTO experiments VALUES (7)"
        )
        Tracker(store.parent / "run").log_settings({})
        assert database.execute("SELECT name FROM experiments").fetchall() == [(7,)]
    assert ["MLflow could not be written to" in text for text in warnings] == [True]
