"""Fixtures for all tests, and the `--fast` option behind `make test-fast`."""

import os
import shlex
from pathlib import Path

import pytest

from support import CROSS_TOOLS_AND_SERVERS, CURRENT_QEMU, Project, excluded_programs

pytest_plugins = ["servers"]

TESTS = Path(__file__).parent

# The folders and files that `make test-fast` runs. Together they should take about a minute on 2 cores.
# Among their tests, one that asks for a cross tool with `need`, or for a server's fixture, is skipped.
FAST = [
    "build/test_activity.py",
    "cli/test_commands.py",
    "cli/test_init.py",
    "cli/test_out_folder.py",
    "clues",
    "compare",
    "extending/test_boundaries.py",
    "jobs/test_judge.py",
    "kernels/test_discovery.py",
    "kernels/test_mistakes.py",
    "machines/test_archive.py",
    "machines/test_contract.py",
    "matrix",
    "record/test_failures.py",
    "record/test_folder.py",
    "record/test_verdict.py",
    "reports",
    "suites/test_directives.py",
    "suites/test_outputs.py",
    "test_docs.py",
    "test_install.py",
]


def pytest_addoption(parser):
    parser.addoption("--fast", action="store_true", help="run only quick tests that need no server or cross tool")


def pytest_configure(config):
    os.environ["PATH"] = f"{CURRENT_QEMU}:{os.environ['PATH']}"
    if config.getoption("fast") and (missing := [name for name in FAST if not (TESTS / name).exists()]):
        raise pytest.UsageError(f"FAST in tests/conftest.py lists {', '.join(missing)}, which is not in tests/")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("slow_on_docker") and "docker" in item.callspec.id:
            item.add_marker(pytest.mark.slow)


def pytest_ignore_collect(collection_path, config):
    if config.getoption("fast") and collection_path.is_file():
        return None if any(collection_path.is_relative_to(TESTS / name) for name in FAST) else True
    return None  # leaves the decision to pytest


@pytest.fixture(scope="session", autouse=True)
def stub_log(request, tmp_path_factory):
    """Under `--fast`, hides each cross tool and server behind a stub that fails. Yields the log of their calls."""
    if not request.config.getoption("fast"):
        yield None
        return
    folder = tmp_path_factory.mktemp("stubs")
    log = folder / "calls.log"
    scripts = dict.fromkeys(CROSS_TOOLS_AND_SERVERS, f'echo "${{0##*/}}" >>{shlex.quote(str(log))}')
    # xrun fetches missing tools with apt-get. It may ask for an optional one such as strace, so that is not logged.
    scripts["apt-get"] = 'echo "E: make test-fast fetches no packages" >&2'
    for name, script in scripts.items():
        (folder / name).write_text(f"#!/bin/sh\n{script}\nexit 127\n")
        (folder / name).chmod(0o755)
    excluded_programs.update(scripts)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", str(folder), prepend=os.pathsep)
        yield log


@pytest.fixture(autouse=True)
def no_stub_was_called(stub_log):
    """Fails a fast test that tried to start a cross tool or a server, even if its assertions passed."""
    yield
    if stub_log and stub_log.exists():
        names = ", ".join(sorted(set(stub_log.read_text().split())))
        stub_log.unlink()
        pytest.fail(
            f"This test started {names}, which `make test-fast` must not use. "
            "Call `need(...)` with that name first, or take the file out of FAST in tests/conftest.py.",
            pytrace=False,
        )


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
