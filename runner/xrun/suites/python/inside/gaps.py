"""What a project asks of pytest, and what does not happen in this process. Each gap is a message and a remedy."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator
from importlib import import_module

import pytest

_NAME_IT = "Name the plugin that reads it, or a newer pytest, under `wheels`."


def in_settings(config: pytest.Config) -> Iterator[tuple[str, str]]:
    # pytest warns of unknown settings too, but a filter can silence that, and old versions leave out those of -o.
    names = {entry.partition("=")[0] for entry in config.getoption("override_ini", None) or ()}
    if hasattr(config, "_get_unknown_ini_keys"):
        names.update(config._get_unknown_ini_keys())
    else:
        yield "xrun cannot tell which settings this version of pytest knows", "Name an older pytest under `wheels`."
    for name in sorted(names):
        try:
            config.getini(name)
        except ValueError:
            yield f"the pytest that ran does not know the setting {name}, so it had no effect", _NAME_IT
    if config.inipath and config.inipath.suffix == ".toml" and pytest.version_tuple < (9,):
        try:
            toml = import_module("tomllib")
        except ImportError:
            toml = import_module("tomli")  # pytest depends on it in such a Python
        tables = toml.loads(config.inipath.read_text("utf-8"))
        if "pytest" in tables or tables.get("tool", {}).get("pytest", {}).keys() - {"ini_options"}:
            yield f"the pytest that ran passes over settings in {config.inipath.name}", "Add `wheels: pytest>=9`."


def in_loop(session: pytest.Session, listed: Collection[pytest.Item], own_plugin: object) -> Iterator[tuple[str, str]]:
    """xrun has its own loop over the tests that were `listed`, in place of pytest's."""
    remedy = "To leave the loop to pytest, run it from a command suite."
    for hook in session.config.hook.pytest_runtestloop.get_hookimpls():
        is_wrapper = hook.hookwrapper or getattr(hook, "wrapper", False)
        if not is_wrapper and hook.plugin is not own_plugin and hook.plugin_name != "main":
            yield f"xrun does not call the hook pytest_runtestloop of {hook.function.__module__}", remedy
    if any(item not in listed for item in session.items):
        yield "xrun does not run the tests that a plugin adds while other tests run", remedy


def paths_without_tests(config: pytest.Config, collected: Collection[str]) -> list[str]:
    """Those of pytest's arguments that are paths, and under which none of the `collected` paths lies."""
    given = set() if config.getoption("pyargs") else set(config.invocation_params.args)
    paths = {word: os.path.abspath(config.invocation_params.dir / word) for word in config.args if word in given}
    return [
        word
        for word, path in paths.items()
        if os.path.exists(path) and not any(os.path.commonpath([path, each]) in (path, each) for each in collected)
    ]
