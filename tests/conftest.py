import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_folders(tmp_path_factory):
    """Keeps the tests out of the user's cache and MLflow store."""
    home = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TFBACH_CACHE", str(home / "cache"))
        patch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{home / 'mlflow.db'}")
        yield home


@pytest.fixture(scope="session")
def shared():
    """The folder of real images, slides and weights."""
    folder = os.environ.get("TFBACH_TEST_DATA")
    if not folder:
        pytest.skip("TFBACH_TEST_DATA is not set, and this test needs the real data")
    return Path(folder).resolve()
