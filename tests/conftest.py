import os

import pytest

from support import Project

pytest_plugins = ["servers"]


@pytest.fixture(scope="session", autouse=True)
def shared_cache(tmp_path_factory):
    """One cache for all tests and workers, so that each probe and harness is built once. It is never the user's."""
    base = tmp_path_factory.getbasetemp()
    cache = (base.parent if os.environ.get("PYTEST_XDIST_WORKER") else base) / "cache"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XRUN_CACHE", str(cache))
        yield cache


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project")
