"""Prints the tests of the build folder `build` as JSON. It is run by `meson runpython`, and imports nothing of xrun.

It reads the files that `meson test` reads, because `meson introspect` does not say which tests are expected to fail.
"""

import json
import pickle
from importlib import import_module
from typing import Any


def changes(env: Any) -> Any:
    """The changes to the environment, each as an operation, a name, a value and a separator."""
    found = [
        [method.__name__.strip("_"), name, separator.join(values), separator]
        for method, name, values, separator in (env.envvars if env else ())
    ]
    return found + [["unset", name, "", ""] for name in getattr(env, "unset_vars", ())]


def describe(test: Any, setup: Any) -> Any:
    return {
        "name": test.name,
        "suites": test.suite,
        "command": [*((setup and setup.exe_wrapper) or ()), *test.fname, *test.cmd_args],
        "folder": test.workdir or "",
        "environment": changes(setup and setup.env) + changes(test.env),
        "should_fail": getattr(test, "should_fail", False) or getattr(test, "expected_fail", False),
        "exit_status": getattr(test, "expected_exitcode", 0) or 0,
        "timeout": test.timeout or 0,
        "timeout_factor": setup.timeout_multiplier if setup else 1,
        "excluded_suites": getattr(setup, "exclude_suites", []),
        "is_parallel": test.is_parallel,
        "priority": test.priority,
        "protocol": str(test.protocol),
        "depends": test.depends,
    }


def main() -> None:
    build = import_module("mesonbuild.build").load("build")
    with open("build/meson-private/meson_test_setup.dat", "rb") as file:
        tests = pickle.load(file)
    setup = build.test_setups.get(build.test_setup_default_name)
    print(json.dumps([describe(test, setup) for test in tests]))


if __name__ == "__main__":
    main()
