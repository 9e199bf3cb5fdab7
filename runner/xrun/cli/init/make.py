"""Proposes a command suite for a Makefile, from the rules and variables that make itself prints."""

import os
import re
import shlex
from dataclasses import dataclass
from pathlib import Path

from xrun.cli.init.configurers import is_autotools
from xrun.cli.init.proposal import Keys, Proposal
from xrun.cli.init.reading import text_of
from xrun.cli.init.search import checked, offered_value
from xrun.cli.init.trial import FOREIGN, Trials
from xrun.phrases import some_of
from xrun.platforms.arch import ARCHS, find_arch
from xrun.platforms.languages import FORTRAN, LANGUAGES
from xrun.toolchains.contents import Contents

_TEST_RULES = ("check", "test", "tests", "run-tests", "run_tests", "runtests", "unittest", "testing")
_TEMPLATE = re.compile(r"(.+)\.(dist|example|sample|template|default)")
_RULE = re.compile(r"(?m)^(# Not a target:\n)?([^\s#:=%][^:=%\n]*)::? ?([^=\n]*)\n((?:[#\t].*\n)+)")
_COMPILES = re.compile(r"\$[({](CC|CXX|FC|LD|LINK\.\w+)[)}]| -o ")
_LINK_LINE = re.compile(r"(?m)^xrun-(?!.* -(?:c|shared)\b).* -o (\S+)")
_COMPILER_VARIABLES = {driver: each.compiler_variable for each in LANGUAGES for driver in each.drivers}
_IS_NO_TEST = re.compile(r"(?i)bench|perf|example|demo|profil|cov|valgrind|install|clean")
_MOST_CASES = 200


@dataclass(frozen=True)
class _Rule:
    needs: list[str]
    recipe: str
    is_phony: bool


class _Makefile:
    def __init__(self, printed: str) -> None:
        self.error = next(iter(re.findall(r"(?m)^.*\*\*\* .*", printed.partition("\n# Make data base")[0])), "")
        self.variables = dict(re.findall(r"(?m)^# makefile.*\n(\w+) :?= (.*?) *$", printed))
        self.default = next(iter(re.findall(r"(?m)^\.DEFAULT_GOAL := (\S+)", printed)), "")
        self.mentioned, self.rules = set[str](), dict[str, _Rule]()
        for is_no_target, name, needs, rest in _RULE.findall(printed.partition("\n# Files\n")[2]):
            self.mentioned.add(name)
            if not is_no_target:
                recipe = "\n".join(re.findall(r"(?m)^\t(.*\S.*)", rest))
                self.rules[name] = _Rule(needs.partition("|")[0].split(), recipe, "Phony target" in rest)

    def reached_from(self, name: str) -> set[str]:
        reached, waiting = set[str](), {name}
        while waiting:
            reached |= waiting
            waiting = {need for each in waiting if each in self.rules for need in self.rules[each].needs} - reached
        return reached

    def parts_of(self, name: str, depth: int = 3) -> list[str]:
        """A rule that only lists other rules is split into those, so that each can be a case."""
        rule = self.rules[name]
        if rule.recipe or not depth or not rule.needs or not all(need in self.rules for need in rule.needs):
            return [name]
        if self.makes_a_program(name) or self.default in rule.needs:
            return [name]
        return list(dict.fromkeys(part for need in rule.needs for part in self.parts_of(need, depth - 1)))

    def starts_own_program(self, name: str) -> bool:
        """Whether a rule starts a program that it makes, or that it has other rules make."""
        rule = self.rules[name]
        started = re.findall(r"(?m)(?:^[@-]*|[;&|] +)\./([^\s;&|]+)", rule.recipe)
        return any(each in ("$@", "$<", name, *rule.needs) for each in started) and ">" not in rule.recipe

    def makes_a_program(self, name: str) -> bool:
        """Whether a rule makes a program of its own name, and does not run it."""
        rule = self.rules[name]
        if rule.is_phony or Path(name).suffix or "./" in re.sub(r"\S\./", "", rule.recipe):
            return False
        return bool(_COMPILES.search(rule.recipe)) or (not rule.recipe and f"{name}.o" in rule.needs)


def has_makefile(top: Path) -> bool:
    path = next((top / name for name in ("GNUmakefile", "makefile", "Makefile") if (top / name).is_file()), None)
    return bool(path) and not is_autotools(top) and "CMAKE generated file" not in text_of(path or top)[:100]


def propose_make(trials: Trials, home: Path, files: list[Path], source: Keys) -> Proposal:
    """`home` is the Makefile's folder. If it is not the project's top folder, it is one that holds tests."""
    trials.say("Asking make for its rules")
    proposal = Proposal(summary="This is a Make project.", keys=dict(source))
    settings = {"CC": "$CC", "CXX": "$CXX"}
    settings |= {"FC": "$FC"} if any(path.suffix in FORTRAN.suffixes for path in files) else {}
    start = (trials.top / source.get("source", ".")).resolve()  # where the suite's commands start
    folder = home.relative_to(start)

    def arguments(place: Path = folder) -> str:
        words = (f"{name}={value}" for name, value in settings.items())
        return " ".join([*([f"-C {shlex.quote(str(place))}"] if place.parts else []), *words])

    def read() -> _Makefile:
        return _Makefile(trials.ask(f"make -pq {arguments()} .DEFAULT", proposal.keys))

    makefile = read()
    templates = (_TEMPLATE.fullmatch(os.path.relpath(path, home)) for path in files)
    for found in filter(None, templates):
        if (found[1] in makefile.mentioned or found[1] in makefile.error) and not (home / found[1]).exists():
            proposal.keys["configure"] = shlex.join(["cp", str(folder / found[0]), str(folder / found[1])])
            proposal.reasons.append(f"The Makefile reads {found[1]}, for which the project has a template.")
            makefile = read()
    for name in re.findall(r"\b[A-Z][A-Z0-9_]+\b", makefile.error.partition("***")[2])[:1]:
        if value := "$XRUN_ARCH" if "ARCH" in name else offered_value(name, makefile.error):
            settings[name] = value
            proposal.guesses.append(f"the Makefile needs {name}, and {value} is right for it.")
            makefile = read()
    for name, value in (each for each in makefile.variables.items() if each[0] not in settings):
        if own := "XRUN_ARCH" if find_arch(value) else _COMPILER_VARIABLES.get(value):
            settings[name] = f"${own}"
            proposal.reasons.append(f"The Makefile sets {name} to {value}, where each cell needs its own.")
    runners, programs = _tests_of(makefile, has_only_tests=home != trials.top)
    goals = _to_build(makefile, runners) if runners else programs
    if not runners and not programs:  # pattern rules may make the test programs
        linked = _LINK_LINE.findall(trials.ask(f"make -n {arguments()}", proposal.keys))
        programs = [name for name in map(os.path.normpath, linked) if name in makefile.mentioned]
        programs = [name for name in programs if _is_test(name, home != trials.top)]
        goals = [makefile.default] if programs else []
    proposal.keys["build"] = f"make -j$XRUN_JOBS {arguments()} {shlex.join(goals)}" if goals else ":"
    entering = f"cd {shlex.quote(str(folder))} && " if folder.parts else ""
    commands = {name: entering + shlex.quote(f"./{name}") for name in programs}
    _add_cases(proposal, {name: f"make {shlex.quote(name)} {arguments()}" for name in runners}, commands, makefile)
    if not proposal.tests:
        return proposal
    if home != trials.top and has_makefile(trials.top):
        library = f"make -j$XRUN_JOBS {arguments(trials.top.relative_to(start))}"
        proposal.keys["build"] = f"{library} && {proposal.keys['build']}"
    scripts = [proposal.keys["build"], *proposal.keys["run"].values()]
    _add_libraries(trials, proposal, [each.replace("make ", "make -n ") for each in scripts if each[:5] == "make "])
    return checked(trials, proposal)


def _add_libraries(trials: Trials, proposal: Proposal, dry_runs: list[str]) -> None:
    """Add the libraries that the Makefile would link and does not make. A trial might end before it came to those."""
    settings = {key: value for key, value in proposal.keys.items() if key in ("configure", "source")}
    printed = trials.ask("\n".join(dry_runs), settings, FOREIGN)
    linked = [name for name in dict.fromkeys(re.findall(r" -l(\w+)(?!\S)", printed)) if f"lib{name}." not in printed]
    script = "".join(f"$CC -print-file-name=lib{name}.so; $CC -print-file-name=lib{name}.a\n" for name in linked)
    found = trials.ask(script, target=FOREIGN) if linked else ""
    for name in (name for name in linked if f"/lib{name}." not in found):
        if offer := Contents(trials.session, ARCHS[FOREIGN]).library(name):
            proposal.keys.setdefault("packages", []).append(offer.package)
            proposal.reasons.append(f"{offer}, which the project needs.")


def _is_test(name: str, has_only_tests: bool) -> bool:
    return not _IS_NO_TEST.search(name) and (has_only_tests or bool(re.search(r"(?i)test|check", name)))


def _tests_of(makefile: _Makefile, *, has_only_tests: bool) -> tuple[list[str], list[str]]:
    """The rules that run tests, and those that only make a test program."""
    if rule := next((name for name in _TEST_RULES if name in makefile.rules), ""):
        parts = makefile.parts_of(rule)
        parts = parts if len(parts) <= _MOST_CASES else [rule]
    else:
        names = sorted(makefile.rules)
        parts = [name for name in names if _is_test(name, True) and makefile.starts_own_program(name)]
        parts = parts or [name for name in names if _is_test(name, has_only_tests) and makefile.makes_a_program(name)]
    programs = list(filter(makefile.makes_a_program, parts))
    return [name for name in parts if name not in programs], programs


def _add_cases(proposal: Proposal, rules: dict[str, str], programs: dict[str, str], makefile: _Makefile) -> None:
    """`rules` and `programs` have the command for each. Where there are rules, they start the programs."""
    proposal.tests = len(rules or programs)
    proposal.keys |= {"incremental": True, "run": rules or programs or {"test": "PUT-A-COMMAND-HERE"}}
    if rules:
        proposal.keys["compare"] = "status"
        proposal.guesses.append(f"the tests are what make runs for {some_of(rules)}, and it fails if one does.")
    elif programs:
        proposal.guesses.append("these programs are the tests, and need no arguments. What they print is compared.")
    else:
        problem = makefile.error or "the Makefile has no rule `check` or `test`"
        proposal.guesses.append(f"{problem.rstrip('.')}. Put the commands that run the tests under `run`.")


def _to_build(makefile: _Makefile, runners: list[str]) -> list[str]:
    """The programs that the rules for the tests need. Whatever else those need is built when they run.

    If a rule does not say what it needs, the default goal is built too, unless that would run the tests.
    """
    needed = set[str]().union(*map(makefile.reached_from, runners))
    programs = sorted(name for name in needed if name in makefile.rules and makefile.makes_a_program(name))
    if makefile.default in needed or not all(makefile.rules[name].needs for name in runners):
        programs += [makefile.default] if makefile.reached_from(makefile.default).isdisjoint(runners) else []
    return list(dict.fromkeys(programs))
