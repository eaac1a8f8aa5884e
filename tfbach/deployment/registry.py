"""Logs a SavedModel to MLflow's model registry."""

import tempfile
from pathlib import Path

from tfbach.errors import TfbachError
from tfbach.runs.exports import read_card
from tfbach.runs.mlflow_store import unless_it_exists
from tfbach.runs.tracking import Tracker

_LOADER = Path(__file__).with_name("tfbach_mlflow_loader.py")


def register(version: Path, name: str, run_folder: Path) -> str:
    """Registers an export as a new version of the model `name`, and returns its address."""
    tracker = Tracker(run_folder, name=f"{run_folder.name} export {version.name}")
    try:
        client = tracker.client
        with tempfile.TemporaryDirectory() as folder:
            _save_pyfunc(version, Path(folder) / "model")
            client.log_artifacts(tracker.run_id, folder)
        tracker.end()
        with unless_it_exists():
            client.create_registered_model(name)
        source = f"{client.get_run(tracker.run_id).info.artifact_uri}/model"
        number = client.create_model_version(name, source, tracker.run_id).version
    except Exception as error:  # A store can fail in any way that its database or server can.
        raise TfbachError(
            f"{version} is complete, but MLflow did not register it ({error}). Check the name and "
            "MLFLOW_TRACKING_URI."
        ) from error
    return f"models:/{name}/{number}"


def _save_pyfunc(version: Path, folder: Path) -> None:
    import mlflow
    import tensorflow as tf
    from mlflow.types import ColSpec, Schema

    inputs = Schema([ColSpec("binary", "image_bytes"), ColSpec("double", "mpp", required=False)])
    card = read_card(version)
    columns = [("string", "prediction"), *(("float", f"p_{name}") for name in card.classes)]
    columns += [("boolean", "review"), ("string", "reason")]
    columns += [("boolean", "positive")] * bool(card.operating_point)
    mlflow.pyfunc.save_model(
        str(folder),
        loader_module=_LOADER.stem,
        code_paths=[str(_LOADER)],
        data_path=str(version),
        signature=mlflow.models.ModelSignature(
            inputs, Schema([ColSpec(*each) for each in columns])
        ),
        pip_requirements=[f"tensorflow=={tf.__version__}"],
    )
