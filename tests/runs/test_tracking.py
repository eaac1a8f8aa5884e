import time

import mlflow
import pytest

import tfbach
from tests import tiny
from tfbach import progress
from tfbach.runs.mlflow_store import open_client
from tfbach.runs.tracking import Tracker


@pytest.fixture
def client(monkeypatch):
    monkeypatch.setenv("MLFLOW_EXPERIMENT_ID", "0")  # `set_experiment` changes both of these.
    monkeypatch.setattr(mlflow.tracking.fluent, "_active_experiment_id", None)
    return open_client()


def test_a_run_is_open_and_has_its_curves_while_it_trains(
    client, manifest, quick, tmp_path, monkeypatch
):
    experiment, seen, started = mlflow.set_experiment("live").experiment_id, {}, time.time()

    def look(status):
        (run,) = client.search_runs([experiment])
        seen[status[:9]] = (
            run.info.status,
            len(client.get_metric_history(run.info.run_id, "loss")),
            status,
        )

    monkeypatch.setattr(progress, "_status", look)
    tfbach.train(manifest, tmp_path / "run", **quick | {"epochs": 2})
    assert seen["epoch 2/2"][:2] == ("RUNNING", 1)
    assert ", validation accuracy " in seen["epoch 2/2"][2]
    (run,) = client.search_runs([experiment])
    assert run.info.end_time - run.info.start_time > 500 * (time.time() - started)
    assert len(client.get_metric_history(run.info.run_id, "loss")) == 2
    assert run.inputs.dataset_inputs[0].dataset.name.endswith("/manifest.csv")
    assert run.data.tags["mlflow.source.name"]

    tfbach.train(manifest, tmp_path / "untracked", **tiny.LINEAR, track=False)
    assert len(client.search_runs([experiment])) == 1


def test_the_users_open_run_is_used_and_left_open_and_a_second_is_nested(
    client, manifest, tmp_path
):
    cohort = tfbach.inspect(manifest)
    with mlflow.start_run() as users:
        mlflow.log_param("seed", 7)
        trackers = [Tracker(tmp_path / name) for name in "ab"]
        for tracker in trackers:
            with tracker.running(cohort):
                tracker.log_settings({"seed": 0, "head": "mean"})
        own, nested = (client.get_run(tracker.run_id) for tracker in trackers)
    assert (own.info.run_id, own.info.status) == (users.info.run_id, "RUNNING")
    assert own.data.params == {"seed": "7", "head": "mean"}
    assert (nested.data.tags["mlflow.parentRunId"], nested.info.status) == (
        own.info.run_id,
        "FINISHED",
    )


def test_a_deleted_experiment_takes_runs_again_and_a_failure_is_marked(
    client, manifest, tmp_path, monkeypatch
):
    monkeypatch.setenv("MLFLOW_EXPERIMENT_ID", experiment := client.create_experiment("gone"))
    client.create_run(experiment)
    client.delete_experiment(experiment)
    with pytest.raises(KeyError), Tracker(tmp_path / "run").running(tfbach.inspect(manifest)):
        raise KeyError
    assert [(r.info.run_name, r.info.status) for r in client.search_runs([experiment])] == [
        ("run", "FAILED")
    ]
