"""What CMake says about a project. It comes from CMake's trace of the commands that the project's own files ran."""

import json
import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import takewhile
from pathlib import Path

from xrun.cli.init.proposal import Keys
from xrun.cli.init.search import Change, State, Switch, System, offered_value
from xrun.cli.init.trial import FOREIGN, HOST, Outcome, Trials
from xrun.jobs.cures import FAILED_DOWNLOAD
from xrun.platforms.arch import ARCHS
from xrun.toolchains.contents import Contents, Offer

_Call = tuple[str, list[str]]
_CONDITIONS = ("if", "elseif")
_TRUE, _FALSE = ("ON", "TRUE", "YES", "Y", "1"), ("OFF", "FALSE", "NO", "N", "0", "")
_UNDECLARED_SWITCH = re.compile(r"(?!CMAKE_)\w*(?i:test|check)\w*(?<!_FOUND)(?<!_DIR)")
_TEST_FOLDER = re.compile(r"(?i)(unit.?)?test(s|ing)?")
_FRAMEWORK = re.compile(r"(?i)test|catch|mock|unit|check|criterion|boost")
_AS_IF_NATIVE = Change(
    {"options": ["-DCMAKE_CROSSCOMPILING=OFF"]},
    "-DCMAKE_CROSSCOMPILING=OFF keeps the project from leaving out, in a cross build, what xrun can build and run.",
)


@lru_cache(maxsize=4)
def _calls(log: str) -> list[_Call]:
    """The commands of the project itself. Those of a library that it has taken in would bring that library's tests."""
    entries = [json.loads(line) for line in re.findall(r'(?m)\{"args":\[.*"time":[\d.e+]+\}$', log)]
    top, *inner = [Path(entry["file"]).parent for entry in entries if entry["cmd"].lower() == "project"] or [Path()]
    source = next((folder for folder in (top, *top.parents) if folder.name == "source"), top)
    others = tuple(f"{each}/" for each in inner if each != top and not _TEST_FOLDER.fullmatch(each.name))
    own = (
        entry for entry in entries if entry["file"].startswith(f"{source}/") and not entry["file"].startswith(others)
    )
    return [(entry["cmd"].lower(), entry["args"]) for entry in own]


def _before_error(outcome: Outcome) -> list[_Call]:
    """The last commands that ran before the first error, the nearest first."""
    return _calls(outcome.log.partition("CMake Error")[0])[:-150:-1]


def _arguments(calls: list[_Call], *commands: str) -> list[str]:
    return list(dict.fromkeys(word for command, words in calls if command in commands for word in words))


def _sought(calls: list[_Call]) -> list[str]:
    """The names of the libraries that these commands look for or download."""
    names = []
    for command, words in calls:
        if command in ("find_package", "fetchcontent_declare", "fetchcontent_makeavailable"):
            names += words[:1]
        elif command in ("pkg_check_modules", "pkg_search_module"):
            names += [re.split(r"[<>= ]", word)[0] for word in words[1:] if not word.isupper()]
    return list(dict.fromkeys(names))


class CMake(System):
    name = "CMake"

    def __init__(self, trials: Trials, keys: Keys, files: list[Path]) -> None:
        super().__init__(trials, keys)
        own = {path.name for path in files if path.suffix == ".cmake"} | {"CMakeLists.txt"}
        traced = (f"--trace-source={name}" for name in sorted(own))
        self.listing_options = ("--trace-expand", "--trace-format=json-v1", *traced)
        self._contents = Contents(trials.session, ARCHS[FOREIGN])

    def switches(self, outcome: Outcome) -> list[Switch]:
        calls, defaults = _calls(outcome.log), dict[str, bool | None]()
        for command, words in (call for call in calls if call[1]):
            is_cached = command == "set" and words[2:4] == ["CACHE", "BOOL"]
            if is_cached or (command.endswith("option") and words[1:]):
                value = "".join(words[1:2] if is_cached else words[2:3]).upper()
                defaults.setdefault(words[0], True if value in _TRUE else False if value in _FALSE else None)
            elif command == "include" and words[0] == "CTest":
                defaults.setdefault("BUILD_TESTING", True)
        # A project may also test a variable that it never declares.
        assigned = {words[0] for command, words in calls if command == "set" and words}
        for name in filter(_UNDECLARED_SWITCH.fullmatch, _arguments(calls, *_CONDITIONS)):
            if name not in assigned and name not in ("TEST", "test", "check"):
                defaults.setdefault(name, False)
        return [Switch(name, is_on, f"-D{name}=ON", f"-D{name}=OFF") for name, is_on in defaults.items()]

    def near_error(self, outcome: Outcome) -> list[Switch]:
        switches = {each.name: each for each in self.switches(outcome)}
        tested = [name for name in _arguments(_before_error(outcome), *_CONDITIONS) if name in switches]
        return list(dict.fromkeys([*(switches[name] for name in tested), *super().near_error(outcome)]))

    def for_error(self, state: State) -> Iterator[Change]:
        error, calls = state.outcome.error, _before_error(state.outcome)
        if FAILED_DOWNLOAD.search(error):
            yield from self._instead_of_download(error, calls)
        else:
            yield from self._last_looked_for(calls[:40])
            yield from _required_settings(error, calls, _calls(state.outcome.log))
        if "CMAKE_CROSSCOMPILING" in _arguments(calls, *_CONDITIONS):
            yield _AS_IF_NATIVE

    def _last_looked_for(self, calls: list[_Call]) -> Iterator[Change]:
        """Many projects look for something quietly, and then stop with an error in their own words."""
        contents = self._contents
        ways = {"find_program": contents.program, "find_library": contents.library}
        ways |= dict.fromkeys(("find_path", "find_file"), contents.header)
        offers: list[Offer | None] = []
        for command, words in calls:
            if command in ways:
                names = takewhile(lambda word: not word.isupper(), (word for word in words[1:] if word != "NAMES"))
                offers += map(ways[command], names)
            offers += map(contents.dependency, _sought([(command, words)]))
        for offer in list(dict.fromkeys(filter(None, offers)))[:3]:
            yield Change({offer.key: [offer.package]}, f"{offer}, which the project needs.")

    def _instead_of_download(self, error: str, calls: list[_Call]) -> Iterator[Change]:
        fetched = _arguments(calls[:1], "fetchcontent_makeavailable", "fetchcontent_populate")
        addresses = " ".join([error, *_arguments(calls, "fetchcontent_declare", "cpmaddpackage")])
        repositories = re.findall(r"(?:https?://[\w.-]+/|gh:)[\w.-]+/([\w-]+)", addresses)
        for name in dict.fromkeys([*fetched, *repositories[:1], *_sought(calls)[:1]]):
            if tree := self._contents.source_tree(name):
                own = [word for word in _arguments(calls[:20], *_CONDITIONS) if word.endswith("_SOURCE_DIR")]
                declared = (f"FETCHCONTENT_SOURCE_DIR_{each.upper()}" for each in fetched or _sought(calls)[:1])
                for variable in [*own[::-1], *declared]:
                    option = f"-D{variable}=$XRUN_PACKAGES/{Path(tree.path).parent}"
                    reason = f"The project would download {name}, whose source is in Debian's {tree.package}."
                    yield Change({"packages": [tree.package], "options": [option]}, reason)
            elif offer := self._contents.dependency(name):
                keys = {"packages": [offer.package], "options": ["-DFETCHCONTENT_TRY_FIND_PACKAGE_MODE=ALWAYS"]}
                yield Change(keys, f"The project would download {name}, which is Debian's {offer.package}.")

    def for_more_tests(self, state: State, target: str) -> Iterator[Change]:
        """A project may leave tests out in silence, if it is cross-compiled or does not find a library."""
        calls = _calls(state.outcome.log)
        if target == FOREIGN and "CMAKE_CROSSCOMPILING" in _arguments(calls, *_CONDITIONS):
            yield _AS_IF_NATIVE
        if target == HOST and state.outcome.tests:
            return
        for name in sorted(_sought(calls), key=lambda name: not _FRAMEWORK.search(name))[:5]:
            is_found = re.search(rf"(?i)-- +Found {re.escape(name)}\b", state.outcome.log)
            if not is_found and (offer := self._contents.dependency(name)):
                yield Change({"packages": [offer.package]}, f"Some tests are built only with {name}.")

    def for_build(self, listed: State) -> Iterator[Change]:
        if "CMAKE_CROSSCOMPILING" in _arguments(_calls(listed.outcome.log), *_CONDITIONS):
            yield _AS_IF_NATIVE


def _required_settings(error: str, near: list[_Call], calls: list[_Call]) -> Iterator[Change]:
    """Give a value to a variable that the project's own error names, from those that the project offers."""
    tested = [name for name in _arguments(near[:10], *_CONDITIONS) if re.search(rf"(\b|-D){re.escape(name)}\b", error)]
    for name in dict.fromkeys([*re.findall(r"-D ?(\w+)=", error), *filter(str.isidentifier, tested)]):
        choices = (words[4] for _, words in calls if words[:4] == ["CACHE", name, "PROPERTY", "STRINGS"] and words[4:])
        compared = (words[at + 2] for _, words in near[::-1] for at, word in enumerate(words[:-2]) if word == name
                    and words[at + 1] == "STREQUAL")  # fmt: skip
        if value := next(filter(None, [offered_value(name, error), *choices, *compared]), "").partition(";")[0]:
            reason = f"the project needs {name}, and {value} is the first value that it offers."
            yield Change({"options": [f"-D{name}={value}"]}, reason, is_guess=True)
