import tarfile

import pytest


@pytest.fixture(scope="module")
def released(request, tmp_path_factory):
    """The files of the archive that the test module names as ARCHIVE."""
    folder = tmp_path_factory.mktemp("released")
    with tarfile.open(request.path.with_name(request.module.ARCHIVE)) as archive:
        archive.extractall(folder)
    return folder
