import gc
import os
from pathlib import Path

import pytest
from hypothesis import settings

import tfbach
from tests import tiny
from tfbach.cohort.synthetic import generate_slides

ROOT = Path(__file__).parents[1]

# As in the command line: at the default, collecting slows every import and trace of TensorFlow.
gc.set_threshold(200_000)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_folders(tmp_path_factory):
    """Keeps the tests out of the user's cache and MLflow store."""
    home = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TFBACH_CACHE", str(home / "cache"))
        patch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{home / 'mlflow.db'}")
        patch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
        patch.delenv("TFBACH_WEIGHTS", raising=False)
        patch.chdir(home)
        yield home


@pytest.fixture(scope="module", autouse=True)
def quick_collections():
    """Each training ends with a collection, which would look at all that earlier tests left."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session")
def shared():
    """The folder of real images, slides and weights."""
    folder = os.environ.get("TFBACH_TEST_DATA")
    if not folder:
        pytest.skip("TFBACH_TEST_DATA is not set, and this test needs the real data")
    return ROOT / folder


@pytest.fixture
def real_weights(shared, monkeypatch):
    monkeypatch.setenv("TFBACH_WEIGHTS", str(shared / "weights"))


@pytest.fixture(scope="session")
def quick():
    """Options with which a command takes seconds."""
    tiny.add_encoder()
    return dict(tiny.QUICK)


@pytest.fixture(scope="session")
def manifest(tmp_path_factory):
    return tiny.write_cohort(tmp_path_factory.mktemp("cohort"))


@pytest.fixture(scope="session")
def run(manifest, quick, tmp_path_factory):
    return tfbach.train(manifest, tmp_path_factory.mktemp("runs") / "run", **quick, scan=3)


@pytest.fixture(scope="session")
def predictor(run):
    return tfbach.load(run, precision="float32")


@pytest.fixture(scope="session")
def exported(run, tmp_path_factory):
    return tfbach.export(run, tmp_path_factory.mktemp("exports") / "tfbach")


@pytest.fixture(scope="session")
def slides(tmp_path_factory):
    return generate_slides(tmp_path_factory.mktemp("slides") / "slides")


@pytest.fixture(scope="session")
def run_with_views(manifest, quick, tmp_path_factory):
    """Two encoders at two scales, with every treatment and the four-direction head."""
    views = {"encoder": "tiny,tinier", "downsamples": "1,2", "orientations": 2, "stain_copies": 1}
    options = quick | views | {"stain": "macenko", "head": "fourway", "coverage": 0.5}
    options |= {"keep": "best", "validate_every": 1}
    return tfbach.train(manifest, tmp_path_factory.mktemp("runs") / "views", **options)
