"""xrun's cases give what the real `make check` gives, on seeded random projects."""

import os
import random
import re
import shutil
from collections import Counter

import pytest

from ctest_projects import outcomes
from real_tools import CELL, NATIVE, actor, call, installed, seeds, strict_matrix, words_of
from support import need
from xrun.suites.autotools.rules import is_automakes_driver

VARIABLES = ["A", "B", "INHERITED", "srcdir"]
CONFIGURE = """
AC_INIT([p], [1])
AC_REQUIRE_AUX_FILE([tap-driver.sh])
AM_INIT_AUTOMAKE([foreign -Wnone])
AC_PROG_CC
AC_PROG_AWK
AM_CONDITIONAL([YES], [true])
AC_CONFIG_FILES([{}])
AC_OUTPUT
"""
RUNTEST = '#!/bin/sh\n[ "$1" = --version ] || exec $DEJAGNU_TEST\n'
"""A stand-in for DejaGnu."""


@pytest.fixture(autouse=True, scope="module")
def tools():
    need("autoreconf", "automake", "make", "git")


def path_with_automake(version):
    return (
        os.environ["PATH"] if version == "system" else f"{installed('automake', version)}/usr/bin:{os.environ['PATH']}"
    )


class RandomProject:
    """Each test and each rule starts the program `actor`, which keeps a journal.

    Automake leaves out its own rule for a target that Makefile.am names, so those are named through variables.
    """

    def __init__(self, seed):
        self._rng, self._files = random.Random(seed), {}
        self.rules = {}
        """For each case that is a rule, whether it is written to fail."""

    def files(self):
        rng, folders = self._rng, ["one", "two", "three"]
        serial, whole = rng.sample(folders, 2)
        for folder in folders:
            self._files[f"{folder}/Makefile.am"] = self._makefile(f"{folder}/", folder == serial, folder == whole)
        order = " ".join(rng.sample([".", *folders], 4))
        top = f"SUBDIRS = tool {order}\n" + self._makefile("", is_serial=False, has_own_recipe=False)
        makefiles = " ".join(f"{folder}/Makefile" for folder in ["tool", *folders])
        return self._files | {
            "configure.ac": CONFIGURE.format(f"Makefile {makefiles}"),
            "Makefile.am": top,
            "tool/Makefile.am": "noinst_PROGRAMS = actor\n",
            "tool/actor.c": actor(*VARIABLES),
            "runtest": RUNTEST,
        }

    def _assignment(self, is_serial):
        """What may follow a target's or a pattern's colon, or stand alone."""
        rng, value = self._rng, self._rng.choice(["x", "y", "$@", "$(OWN)", "$(shell echo z)"])
        in_recipe = rng.choice([value, "$$tst", *([] if is_serial else ["$<", "$*", "$$f", "$$log"])])
        name = rng.choice(["A", "B"])
        return rng.choice(
            [
                f"AM_TESTS_ENVIRONMENT = {name}={in_recipe}; export {name};",
                f"TESTS_ENVIRONMENT = {name}={in_recipe}",
                f"TESTS_ENVIRONMENT = env {name}={in_recipe}",
                f"export {name} = {value}",
                f"export INHERITED := {value}:$(INHERITED)".replace("$(shell echo z)", "z"),
                f"OWN = own-{rng.randint(1, 9)}",
                f"ACT_LOG_FLAGS = keep {value}",
                "DISABLE_HARD_ERRORS = yes",
            ]
        )

    def _makefile(self, folder, is_serial, has_own_recipe):
        rng, lines, tests, logs = self._rng, ["actor = $(top_builddir)/tool/actor"], [], []
        start = "../tool/actor" if folder else "tool/actor"
        for number in range(4 if has_own_recipe else 16):
            stem = f"t{number}"
            name = stem + rng.choice(["", ".test"] if is_serial else ["", ".test", ".act", ".tap", ".own"])
            ending = rng.choice(["exit 0"] * 4 + ["exit 1", "exit 1", "exit 77", "exit 99", "raise 15"])
            if name.endswith(".tap"):
                output = rng.choice(["1..1Nok 1N", "1..1Nnot ok 1N", "1..2Nok 1N", "1..0 # SKIPN", "ok # TODON1..1N"])
                ending = f"out '{output}' {rng.choice(['', '', ending])}"
            self._files[folder + name] = f'#!/bin/sh\nexec {start} {folder}{name} keep "$*" {ending}\n'
            tests.append(name)
            logs.append(f"{stem}.log")
        lines += [f"TESTS = {' '.join(tests[:-2])}", f"if YES\nTESTS += {tests[-2]}\nelse\nTESTS += never\nendif"]
        lines += [f"TESTS += {tests[-1]}", f"XFAIL_TESTS = {' '.join(rng.sample(tests, len(tests) // 3))}"]
        lines += [rng.choice(["", f"AM_MAKEFLAGS = OWN=from-{folder or 'top'}", "unexport INHERITED"])]
        lines += [self._assignment(is_serial) for _ in range(2)]
        options, targets = ["serial-tests"] * is_serial, ["check", "check-am", "check-TESTS"]
        if not is_serial:
            targets += ["test-suite.log", "%.log", "%1.log", *logs]
            lines += self._recipes_for_logs()
        if has_own_recipe:
            rule = rng.choice(["check-am", "check-TESTS"])
            # With variables for `check`, its own check-am would make the case `check`.
            targets = [target for target in targets if target != "check" or rule != "check-am"]
            lines += [f"whole = {rule}", f"$(whole): ; {self._rule(folder, rule)}"]
        else:
            lines += [f"check-local: ; {self._rule(folder, 'check-local')}"]
            options.append("dejagnu")
            test = self._rule(folder, "check-DEJAGNU")
            lines += [f"RUNTEST = env DEJAGNU_TEST='{test}' $(top_srcdir)/runtest", "DEJATOOL = p"]
        for number, target in enumerate(rng.sample(targets, len(targets) // 2)):
            lines += [f"target{number} = {target}", f"$(target{number}): {self._assignment(is_serial)}"]
        return "\n".join([f"AUTOMAKE_OPTIONS = {' '.join(options)}", *lines, ""])

    def _recipes_for_logs(self):
        report = 'case $$? in 0) r=PASS;; 77) r=SKIP;; *) r=FAIL;; esac; echo ":test-result: $$r" >$(@:.log=.trs)'
        return [
            "TEST_EXTENSIONS = .test .act .tap .own",
            "ACT_LOG_COMPILER = $(SHELL) -c 'for last; do :; done; exec $$last \"$$@\"' sh",
            "TAP_LOG_DRIVER = env AM_TAP_AWK='$(AWK)' $(SHELL) $(top_srcdir)/tap-driver.sh",
            self._rng.choice(["", "AM_TEST_LOG_DRIVER_FLAGS = --expect-failure yes"]),
            "own_logs = $(patsubst %.own,%.log,$(filter %.own,$(TESTS)))",
            f"$(own_logs): %.log: %.own ; ./$< >$@; {report}",
        ]

    def _rule(self, folder, rule):
        self.rules[folder + rule] = fails = self._rng.random() < 0.4
        return f"$(actor) {folder}{rule} keep own=$(OWN) exit {int(fails)}"


def make_check(folder, env):
    """The verdict of each test that `make -k check` has run, by its name without an extension."""
    printed, verdicts = call(["sh", "-c", "./configure && make -wk check"], folder, env, check=False).stdout, {}
    words, place = {"PASS": "passed", "XFAIL": "passed", "SKIP": "skipped"}, ""
    for entered, result, name in re.findall(r"(?m)Entering directory '(.*)'|^([A-Z]+): (t\d+)", printed):
        place = entered or place
        if result:  # the older harness has nothing else to say it with
            verdicts[os.path.relpath(f"{place}/{name}", folder)] = words.get(result, "failed")
    for path in folder.rglob("*.trs"):
        results = {words.get(result, "failed") for result in re.findall(r":test-result: (\w+)", path.read_text())}
        verdict = next(each for each in ("failed", "passed", "skipped") if each in results)
        verdicts[str(path.relative_to(folder).with_suffix(""))] = verdict
    return verdicts


@pytest.mark.parametrize("version", ["system", "trixie"])
@pytest.mark.parametrize("seed", seeds(8))
def test_random_projects(project, tmp_path, version, seed):
    generated, theirs, ours = RandomProject(f"{version} {seed}"), tmp_path / "theirs.txt", tmp_path / "ours.txt"
    project.write(generated.files()).env["PATH"] = path_with_automake(version)
    call(["autoreconf", "-i"], project.folder, project.env)
    assert is_automakes_driver((project.folder / "test-driver").read_bytes())
    env = {"INHERITED": "given"}
    run = project.matrix(NATIVE, p={"autotools": ".", "env": env | {"JOURNAL": str(ours)}}).run()
    real = shutil.copytree(project.folder, tmp_path / "real/source")
    expected = make_check(real, project.env | env | {"JOURNAL": str(theirs)})
    assert all(Counter(expected.values())[each] for each in ("passed", "failed", "skipped"))

    expected |= {rule: "failed" if fails else "passed" for rule, fails in generated.rules.items()}
    assert {os.path.splitext(name)[0]: outcome for name, outcome in outcomes(run, CELL).items()} == expected, run
    # The same tests and rules started in the same order, with the same folder, environment and arguments.
    # After them, xrun runs the crashes again for their backtraces.
    started = theirs.read_text().splitlines()
    assert len(started) == len(expected) and ours.read_text().splitlines()[: len(started)] == started


def run_tests(project, makefile, files=None, **keys):
    files = {"configure.ac": CONFIGURE.format("Makefile"), "Makefile.am": makefile, **(files or {})}
    return project.write(files | strict_matrix(p={"autotools": ".", **keys})).run()


PROGRAM = '#include <stdlib.h>\nint main(void) { return getenv("SIZE") != NULL; }'


def test_variables_of_one_test_and_all_that_check_am_calls(project):
    makefile = """
        AUTOMAKE_OPTIONS = dejagnu
        RUNTEST = env DEJAGNU_TEST=false $(srcdir)/runtest
        check_PROGRAMS = small large ends_early
        large_SOURCES = small.c
        ends_early_SOURCES = small.c
        TESTS = $(check_PROGRAMS)
        override TESTS += $(wildcard made*.test)
        large_log = large.log
        $(large_log): AM_TESTS_ENVIRONMENT = SIZE=large; export SIZE;
        early_log = ends_early.log
        $(early_log): AM_TESTS_ENVIRONMENT = exit 0;
        check_SCRIPTS = made.test
        made.test: ; printf '#!/bin/sh\\nSIZE=1 ./small\\n' >$@ && chmod +x $@
        outer = check
        $(outer): WHAT = false
        $(outer): extra
        extra: ; $(WHAT)
    """
    run = run_tests(project, makefile, {"small.c": PROGRAM, "runtest": RUNTEST})
    failed = dict.fromkeys(["large", "made.test", "check-DEJAGNU", "check"], "failed")
    assert run.statuses(CELL) == failed | {"small": "identical", "ends_early": "error"}, run
    assert run.case(CELL, "large")["message"] == "exited with status 1"


def commit(folder):
    identity = ["-c", "user.name=a", "-c", "user.email=a@example.com"]
    for words in (["init"], ["add", "."], [*identity, "commit", "-m", "a"]):
        call(["git", *words], folder, {})


@pytest.fixture
def shipped(project):
    """A project with its generated files. Its test `a` passes, and it has the source of a test `b` that fails."""
    files = {"configure.ac": CONFIGURE.format("Makefile"), "Makefile.am": "check_PROGRAMS = a\nTESTS = a\n"}
    project.write(files | {"a.c": PROGRAM, "b.c": "int main(void) { return 1; }"} | strict_matrix(p={"autotools": "."}))
    call(["sh", "-c", "autoreconf -i && rm -r autom4te.cache"], project.folder, {})
    return project


def test_a_committed_makefile_in_is_made_again_and_the_projects_driver_is_kept(shipped):
    shipped.write({"Makefile.am": "check_PROGRAMS = a b\nTESTS = a b\n"})
    os.utime(shipped.folder / "Makefile.am", (0, 0))
    driver = (shipped.folder / "test-driver").read_text()
    shipped.write({"test-driver": driver.replace('\n"$@" >', '\nSIZE=1 "$@" >')})
    commit(shipped.folder)
    run = shipped.run()
    assert run.statuses(CELL) == {"a": "failed", "b": "failed"} and "used as they are" not in words_of(run), run


@pytest.mark.parametrize("macro", ["AX_ABSENT", pytest.param("AM_ABSENT([a])", marks=pytest.mark.slow)])
def test_shipped_files_that_cannot_be_made_again_are_a_gap(shipped, macro):
    shipped.write({"configure.ac": CONFIGURE.format("Makefile").replace("AC_OUTPUT", f"{macro}\nAC_OUTPUT")})
    run = shipped.run()
    assert (run.code, run.statuses(CELL)) == (3, {"a": "identical"}), run
    assert "could not be made again" in words_of(run) and macro.partition("(")[0] in run.stdout
    assert shipped.write(strict_matrix(p={"autotools": ".", "bootstrap": ""})).run().code == 0
