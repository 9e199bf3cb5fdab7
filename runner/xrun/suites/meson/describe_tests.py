"""Prints the tests of the build folder `build` as JSON. It is run by `meson runpython`, and imports nothing of xrun.

It reads the files that `meson test` reads, because `meson introspect` does not say which tests are expected to fail.
"""

import json
import pickle
from importlib import import_module
from typing import Any

KNOWN_FIELDS = {
    "test": {
        *("name", "suite", "fname", "cmd_args", "workdir", "env", "extra_paths", "timeout", "is_parallel", "priority"),
        *("should_fail", "expected_fail", "expected_exitcode", "protocol", "depends", "version"),
        # These say only how to show the test, and whether to emulate it, which xrun decides by itself.
        *("project_name", "verbose", "exe_fname", "cmd_is_built", "cmd_is_exe"),
        *("is_cross_built", "exe_wrapper", "needs_exe_wrapper"),
    },
    "test setup": {"exe_wrapper", "timeout_multiplier", "env", "exclude_suites"},
    "environment": {"envvars", "varnames", "unset_vars", "can_use_env"},
}


def changes(env: Any) -> Any:
    """The changes to the environment, each as an operation, a name, a value and a separator."""
    return [
        [method.__name__.strip("_"), name, separator.join(values), separator]
        for method, name, values, separator in (env.envvars if env else ())
    ]


def unknown_fields(kind: str, holder: Any) -> Any:
    fields = vars(holder) if holder else {}
    return [f"the {kind} field {name}" for name, value in fields.items() if value and name not in KNOWN_FIELDS[kind]]


def describe(test: Any, setup: Any) -> Any:
    shared = setup and setup.env
    # `meson test` merges a test's variables into the inherited ones, so only a setup can unset a variable. See
    # get_test_runner in https://github.com/mesonbuild/meson/blob/1.13.1/mesonbuild/mtest.py
    environment = changes(shared) + [["unset", name, "", ""] for name in getattr(shared, "unset_vars", ())]
    environment += [each for each in changes(test.env) if each[1] not in getattr(test.env, "unset_vars", ())]
    environment += [["prepend", "PATH", path, ":"] for path in reversed(test.extra_paths)]
    holders = [("test", test), ("test setup", setup), ("environment", shared), ("environment", test.env)]
    return {
        "name": test.name,
        "version": test.version,
        "suites": test.suite,
        "wrapper": (setup and setup.exe_wrapper) or [],
        "command": [*test.fname, *test.cmd_args],
        "folder": test.workdir or "",
        "environment": environment,
        "should_fail": getattr(test, "should_fail", False) or getattr(test, "expected_fail", False),
        "exit_status": getattr(test, "expected_exitcode", 0) or 0,
        "timeout": test.timeout or 0,
        "timeout_factor": setup.timeout_multiplier if setup else 1,
        "excluded_suites": getattr(setup, "exclude_suites", []),
        "is_parallel": test.is_parallel,
        "priority": test.priority,
        "protocol": test.protocol.name.lower(),  # str() calls any protocol that it does not know "tap"
        "depends": test.depends,
        "unknown": [field for kind, holder in holders for field in unknown_fields(kind, holder)],
    }


def main() -> None:
    build = import_module("mesonbuild.build").load("build")
    with open("build/meson-private/meson_test_setup.dat", "rb") as file:
        tests = pickle.load(file)
    setup = build.test_setups.get(build.test_setup_default_name)
    print(json.dumps([describe(test, setup) for test in tests]))


if __name__ == "__main__":
    main()
