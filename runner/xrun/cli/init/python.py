"""Proposes a suite for a Python project. It builds the project, and adds what pytest lacks until it lists the tests."""

import os
import re
import tomllib
from glob import glob
from pathlib import Path
from typing import Any

import yaml

from xrun.build.wheels import name_in
from xrun.cli.init.proposal import NO_TESTS, Keys, Proposal
from xrun.cli.init.reading import text_of
from xrun.cli.init.requirements import Declared, strings_in
from xrun.cli.init.trial import HOST, Outcome, Trials
from xrun.cli.init.wheels import add_debians_packages, add_wheel_files
from xrun.errors import Mistake
from xrun.platforms.languages import SOURCE_SUFFIXES

_TEST_FILE = re.compile(r"(test_.*|.*_test)\.py")
_SETTINGS_FILES = ("pytest.ini", "tox.ini", "setup.cfg")
_TEST_FOLDER = re.compile(r"(unit_?)?test(s|ing)?")
_NOT_THE_PROJECTS_TESTS = re.compile(r"(?i)third.?party|vendor|extern(al)?|subprojects|examples?|bench\w*|docs?|build")
_PLUGINS = {" --cov": "pytest-cov", " -n": "pytest-xdist", " --timeout": "pytest-timeout"}
_MOST_TRIALS = 10


def propose_python(trials: Trials, files: list[Path]) -> Proposal | None:
    """Returns None unless the folder holds a Python project, or wheels."""
    top = trials.top
    tests = [path.relative_to(top) for path in files if _TEST_FILE.fullmatch(path.name)]
    tests = [path for path in tests if not any(map(_NOT_THE_PROJECTS_TESTS.fullmatch, path.parts))]
    try:
        document = tomllib.loads(text_of(top / "pyproject.toml"))
        keys: Keys = {"pytest": _stated_places(top, document) or _places(tests)}
        declared = Declared(top, document, [*tests, *_SETTINGS_FILES])
    except (tomllib.TOMLDecodeError, AttributeError, KeyError, TypeError) as error:
        raise Mistake(f"{top / 'pyproject.toml'} is not valid: {error}") from None
    proposal = Proposal(summary="This is a Python project. Each of its tests will be a case.", keys=keys)
    if "project" in document or "build-system" in document or (top / "setup.py").is_file():
        keys |= {"pytest": keys["pytest"] or ["."], "install": "."}
    elif wheels := [path for path in files if path.suffix == ".whl"]:
        add_wheel_files(trials, proposal, wheels)
        proposal.summary = "This folder has built wheels. They are tested as they are, and each test will be a case."
    elif not tests or any(path.suffix in SOURCE_SUFFIXES for path in files):
        return None
    for _ in range(_MOST_TRIALS):
        trials.say("Building the project and collecting its tests" if "install" in keys else "Collecting the tests")
        own = [each for each in keys.get("overrides", ()) if each["target"] == HOST]
        outcome, before = trials.list(keys | {"overrides": own}), dict(keys)
        declared.add_metadata(outcome.declared)
        _improve(trials, proposal, outcome, declared)
        if keys == before:
            break
    if outcome.error:
        proposal.guesses.append(f"the matrix is right, although a trial met this: {outcome.error}")
    elif not outcome.tests:
        proposal.guesses.append(f"{NO_TESTS} Name their folder under `pytest`.")
    elif "--pyargs" not in keys["pytest"]:  # a path without tests would be a gap
        paths = [Path(name.partition("::")[0]) for name in outcome.tests]
        keys["pytest"] = [place for place in keys["pytest"] if any(path.is_relative_to(place) for path in paths)]
    add_debians_packages(trials, proposal, declared)
    if len(keys["pytest"]) == 1 and " " not in keys["pytest"][0]:
        keys["pytest"] = keys["pytest"][0]
    proposal.tests = len(outcome.tests) or len(tests)
    proposal.outlook = "" if outcome.tests else "pytest could not list the tests."
    return proposal


def _improve(trials: Trials, proposal: Proposal, outcome: Outcome, declared: Declared) -> None:
    """Add the project's test requirements, and whatever cures the trial's error."""

    def add(key: str, value: Any, reason: str) -> None:
        old = proposal.keys.get(key, [])
        new = list(dict.fromkeys([*old, *value])) if isinstance(value, list) else value
        if new != old:
            proposal.keys[key] = new
            proposal.reasons += [reason] * (reason not in proposal.reasons)

    has_cure = False
    for key, value in re.findall(r"`(python|packages|build_packages|source): ([^`]+)`", outcome.error):
        add(key, yaml.safe_load(value), f"Without `{key}`, {outcome.error.partition('. ')[0]}.")
        has_cure = True
    lacking = re.search(r"no wheel of ([\w.-]+)", outcome.error)
    if lacking and not has_cure and (dropped := declared.drop(name_in(lacking[1]))):
        proposal.keys["wheels"] = [each for each in proposal.keys.get("wheels", ()) if each not in dropped]
        proposal.guesses.append(f"the tests can do without {lacking[1]}, which has no wheel.")
    before = proposal.keys.get("wheels")
    add("wheels", declared.for_tests(), "The project declares these `wheels` for its tests.")
    refused = outcome.error.partition("unrecognized arguments:")[2]
    add("wheels", [name for option, name in _PLUGINS.items() if option in refused], "pytest's options need plugins.")
    missing = re.search(r"No module named '(\w+)'", outcome.error)
    is_for_build = "`build_requires`" in outcome.error
    if missing and (is_for_build or proposal.keys.get("wheels") == before):
        key, name = declared.source_of(trials.session, missing[1])
        reason = f"The {'build imports' if is_for_build else 'tests import'} {missing[1]}."
        if name and (key == "wheels" or not is_for_build):
            add("build_requires" if is_for_build else key, [name], reason)


def _stated_places(top: Path, document: dict[str, Any]) -> list[str]:
    settings = document.get("tool", {}).get("pytest", {})
    places = strings_in(settings.get("ini_options", settings).get("testpaths"))
    for name in _SETTINGS_FILES:
        places = places or re.findall(r"(?m)^testpaths *=(.*(?:\n[ \t]+.*)*)", text_of(top / name))[:1]
    # Doctests lie outside the folders of tests, so pytest must start at the top, as it does by itself.
    if not places and any("--doctest" in text_of(top / name) for name in ("pyproject.toml", *_SETTINGS_FILES)):
        return ["."]
    words = (os.path.normpath(word.strip("\"'")) for text in places for word in text.split())
    return [path for word in words for path in sorted(glob(word, root_dir=top, recursive=True))]


def _places(tests: list[Path]) -> list[str]:
    def folder_of(path: Path) -> Path:
        named = [parent for parent in path.parents if _TEST_FOLDER.fullmatch(parent.name)]
        return named[-1] if named else path.parent

    folders = list(dict.fromkeys(map(folder_of, tests)))
    if len(folders) > 3 or Path() in folders:
        return [os.path.commonpath(folders) or "."]
    return list(map(str, folders))
