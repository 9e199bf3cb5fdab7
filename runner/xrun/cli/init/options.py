"""Reads CMake and Meson files closely enough to tell where their tests are, and which options those depend on.

It follows the subfolders from the top, and keeps track of the conditions around each statement. It understands only
conditions that are options joined by `and`, `or` and `not`, and takes any other to be true.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from xrun.cli.init.reading import files_under, text_of

Settings = frozenset[tuple[str, bool]]
"""Options, each with the value that it must have."""
_Statement = tuple[str, str]
"""One of if, elif, else, endif, return, enter, test, enable and uses, with its argument."""

_ABOUT_TESTS = re.compile(r"(?i)test|check")
_MAIN_TEST_OPTION = re.compile(r"(?i)(^|[-_])(unit[-_]?)?test(s|ing|suite)?$")
_SPECIAL_TESTS = re.compile(
    r"(?i)full|exhaust|long|slow|extra|gpu|cuda|fuzz|perf|bench|stress|integration|packag|python"
)
_FRAMEWORK_PACKAGES = {"gtest": "libgtest-dev", "gmock": "libgmock-dev", "doctest": "doctest-dev", "catch2": "catch2",
                       "cmocka": "libcmocka-dev"}  # fmt: skip


@dataclass
class Reading:
    defaults: dict[str, bool | None] = field(default_factory=dict)
    """The declared options. A default that is computed is None."""
    features: set[str] = field(default_factory=set)
    """Those of Meson's options that are `enabled` or `disabled`, and not true or false."""
    places: dict[str, list[tuple[Settings, str]]] = field(default_factory=dict)
    """For `test`, `enable` and `uses`, what each such statement depends on, and its argument."""
    enables_tests: bool = True
    """Whether any file turns testing on. Without that, CMake ignores `add_test`."""

    @property
    def tests(self) -> int:
        return len(self.places.get("test", ()))

    def _to_change(self, settings: Settings) -> Settings:
        """The options to give: those about tests, and any other whose default is known to be wrong."""
        return frozenset(
            (name, value)
            for name, value in settings
            if self.defaults.get(name) is (not value) or (value and _ABOUT_TESTS.search(name))
        )

    def test_options(self) -> tuple[Settings, list[str]]:
        """The fewest options that give the project's ordinary tests, and the other options about tests, left alone."""
        counts = Counter(self._to_change(settings) for settings, _ in self.places.get("test", ()))

        def is_ordinary(settings: Settings) -> bool:
            return all(_MAIN_TEST_OPTION.search(name) and not _SPECIAL_TESTS.search(name) for name, _ in settings)

        ordinary = [each for each in counts if each and is_ordinary(each)]
        chosen = min(ordinary or counts, key=lambda each: (len(each), -counts[each]), default=frozenset())
        chosen |= min(
            (self._to_change(each) for each, _ in self.places.get("enable", ())), key=len, default=frozenset()
        )
        others = {name for each in counts for name, value in each - chosen if value and not self.defaults.get(name)}
        return chosen, sorted(filter(_ABOUT_TESTS.search, others))

    def packages(self, chosen: Settings) -> list[str]:
        """The Debian packages of the test frameworks that the project looks for, with these options."""
        reached = (name.lower() for settings, name in self.places.get("uses", ()) if self._is_reached(settings, chosen))
        return sorted(
            {package for name in reached for start, package in _FRAMEWORK_PACKAGES.items() if name.startswith(start)}
        )

    def _is_reached(self, settings: Settings, chosen: Settings) -> bool:
        return all(self.defaults.get(name) is not (not value) for name, value in settings - chosen)


class _Walker:
    def __init__(self, reading: Reading, file_name: str, statements: Callable[[str], Iterator[_Statement]]) -> None:
        self._reading, self._file_name, self._statements = reading, file_name, statements
        self._seen: set[Path] = set()

    def walk(self, path: Path, outer: Settings = frozenset()) -> None:
        path = path / self._file_name if path.is_dir() else path
        if path.resolve() in self._seen:
            return
        self._seen.add(path.resolve())
        branches: list[tuple[str, Settings]] = []
        for kind, argument in self._statements(text_of(path)):
            here = outer.union(*(settings for _, settings in branches))
            if kind == "if":
                branches.append((argument, self._settings(argument, holds=True)))
            elif kind in ("elif", "else") and branches:
                branches[-1] = (
                    argument,
                    self._settings(branches[-1][0], holds=False) | self._settings(argument, holds=True),
                )
            elif kind == "endif" and branches:
                branches.pop()
            elif kind == "return" and len(branches) == 1:
                outer |= self._settings(branches[0][0], holds=False)
            elif kind == "enter":
                self.walk(path.parent / argument, here)
            else:
                self._reading.places.setdefault(kind, []).append((here, argument))

    def _settings(self, condition: str, *, holds: bool) -> Settings:
        """Values of options with which a condition comes out as `holds` says."""
        either, both = ("or", "and") if holds else ("and", "or")
        ways = []
        for way in re.split(rf"(?i)\b{either}\b", condition):
            terms = (
                re.fullmatch(r"(?i)(not\s+)?([\w-]+)", term.strip(' \t\n()"${}'))
                for term in re.split(rf"(?i)\b{both}\b", way)
            )
            ways.append(
                frozenset(
                    (term[2], holds != bool(term[1])) for term in terms if term and term[2] in self._reading.defaults
                )
            )
        return next(
            (way for way in ways if any(_ABOUT_TESTS.search(name) for name, _ in way)),
            ways[0] if all(ways) else frozenset(),
        )


_CMAKE_CALL = re.compile(r'(?m)^[ \t]*(\w+)[ \t]*\(((?>[^()"]+|"(?>\\.|[^"\\])*"|\((?>[^()]+|\([^()]*\))*\))*)\)')
_CMAKE_WORD = re.compile(r'"(?:\\.|[^"\\])*"|\S+')
_CMAKE_KINDS = {
    "if": "if",
    "elseif": "elif",
    "else": "else",
    "endif": "endif",
    "return": "return",
    "enable_testing": "enable",
}
_CMAKE_TESTS = ("add_test", "gtest_add_tests", "gtest_discover_tests", "catch_discover_tests", "doctest_discover_tests")


def _cmake_calls(text: str) -> Iterator[tuple[str, str, str]]:
    """Yield each command with its arguments, and with the name of the function or macro that it stands in."""
    inside = ""
    for command, arguments in _CMAKE_CALL.findall(
        re.sub(r'(?s)("(?:\\.|[^"\\\n])*")|#\[\[.*?\]\]|#[^\n]*', r"\1", text)
    ):
        if command.lower() in ("function", "macro"):
            inside = "".join(arguments.lower().split()[:1])
        yield command.lower(), arguments.strip(), inside
        inside = "" if command.lower() in ("endfunction", "endmacro") else inside


def read_cmake(top: Path) -> Reading:
    scripts = [path for path in files_under(top) if path.name == "CMakeLists.txt" or path.suffix == ".cmake"]
    calls = [call for path in scripts for call in _cmake_calls(text_of(path))]
    reading = Reading({"BUILD_TESTING": None})
    reading.enables_tests = any(
        command == "enable_testing" or (command == "include" and "ctest" in arguments.lower())
        for command, arguments, _ in calls
    )
    assigned = {"".join(arguments.split()[:1]) for command, arguments, _ in calls if command == "set"}
    for command, arguments, _ in calls:
        name, *rest = _CMAKE_WORD.findall(arguments) or [""]
        if command.endswith("option") or (command == "set" and rest[1:3] == ["CACHE", "BOOL"]):
            default = "".join(rest[:1] if command == "set" else rest[1:2]).strip('"').upper()
            known = {
                "ON": True,
                "TRUE": True,
                "YES": True,
                "1": True,
                "OFF": False,
                "FALSE": False,
                "NO": False,
                "0": False,
                "": False,
            }
            reading.defaults.setdefault(name, known.get(default))
    # A project may test a variable that it never declares.
    tested = {word for command, arguments, _ in calls if command == "if" for word in re.findall(r"\w+", arguments)}
    reading.defaults |= {
        name: False
        for name in tested - assigned - reading.defaults.keys()
        if re.search(r"(BUILD|ENABLE)_TEST(S|ING)?$", name)
    }
    adds_test = set(_CMAKE_TESTS)
    while more := {inside for command, _, inside in calls if inside and command in adds_test} - adds_test:
        adds_test |= more
    by_stem = {path.stem: path for path in reversed(scripts)}

    def statements(text: str) -> Iterator[_Statement]:
        for command, arguments, _ in (call for call in _cmake_calls(text) if not call[2]):
            first = re.sub(r"\$\{CMAKE_CURRENT_(SOURCE|LIST)_DIR\}", ".", "".join(arguments.split()[:1]).strip('"'))
            first = re.sub(r"\$\{\w+_SOURCE_DIR\}", lambda _: str(top.absolute()), first)
            if command in _CMAKE_KINDS:
                yield _CMAKE_KINDS[command], "" if command == "else" else arguments
            elif command in adds_test:
                yield "test", ""
            elif command == "add_subdirectory":
                yield "enter", first
            elif command == "include" and first == "CTest":
                yield "enable", ""
            elif command == "include" and Path(first).stem in by_stem:
                yield "enter", str(by_stem[Path(first).stem].absolute())
            elif command == "find_package":
                yield "uses", first

    _Walker(reading, "CMakeLists.txt", statements).walk(top)
    return reading


def read_meson(top: Path) -> Reading:
    reading = Reading()
    declarations = text_of(top / "meson.options") + text_of(top / "meson_options.txt")
    for name, rest in re.findall(r"(?s)\boption\s*\(\s*'([\w-]+)'(.*?)(?=\boption\s*\(|\Z)", declarations):
        kind, value = (re.search(rf"\b{key}\s*:\s*'?(\w+)", rest) for key in ("type", "value"))
        if kind and kind[1] in ("boolean", "feature"):
            reading.defaults[name] = not value or value[1] not in ("false", "disabled")
            reading.features |= {name} if kind[1] == "feature" else set()
    aliases: dict[str, str] = {}

    def plain(condition: str) -> str:
        """Write a condition as CMake would, with bare names for the options."""
        condition = re.sub(r"[\w-]+", lambda word: aliases.get(word[0], word[0]), condition)
        condition = re.sub(r"get_option\('([\w-]+)'\)", r"\1", condition)
        condition = re.sub(r"([\w-]+)(\.disabled\(\)|\s*==\s*false)", r"not \1", condition).replace("not not ", "")
        return re.sub(r"\.(enabled|allowed)\(\)|\s*==\s*true", "", condition)

    def statements(text: str) -> Iterator[_Statement]:
        for line in (line.partition("#")[0].strip() for line in text.splitlines()):
            if found := re.match(r"(if|elif|else|endif)\b(.*)", line):
                yield found[1], plain(found[2])
            elif found := re.match(r"(\w+)\s*=\s*(.*get_option\(.*)", line):
                aliases[found[1]] = plain(found[2])
            elif found := re.match(r"subdir\(\s*'([^']+)'", line):
                yield "enter", found[1]
            elif line.startswith("subdir_done("):
                yield "return", ""
            elif re.match(r"test\s*\(", line):
                yield "test", ""
            if found := re.search(r"\bdependency\(\s*'([\w-]+)'", line):
                yield "uses", found[1]

    _Walker(reading, "meson.build", statements).walk(top)
    return reading
