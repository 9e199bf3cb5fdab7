"""xrun's copy of Meson's rules gives what the real `meson test` gives, on seeded random projects."""

import json
import os
import random
import re
import sys
from collections import Counter

import pytest

from ctest_projects import outcomes
from real_tools import CELL, NATIVE, actor, call, installed, seeds, strict_matrix, words_of
from support import need

NEWEST = "1.13.1"
OWN_VARIABLES = ["A", "B", "INHERITED", "EMPTY", "odd.name", "MALLOC_PERTURB_"]
NEWER_VARIABLES = ["MESON_TEST_ITERATION", "UBSAN_OPTIONS", "TSAN_OPTIONS", "MSAN_OPTIONS", "ASAN_OPTIONS"]
"""Old versions of Meson do not set these. xrun sets them for all."""
GIVEN = {"INHERITED": "given", "EMPTY": ""}
HEAD = "project('p', 'c')\nactor = executable('actor', 'actor.c')\nis_new = meson.version().version_compare('>=1.11')\n"


@pytest.fixture(autouse=True, scope="module")
def tools():
    need("meson", "ninja")


def path_with_meson(version, folder, change=""):
    """`change` is Python code that runs before Meson starts."""
    if version == "system":
        return os.environ["PATH"]
    (folder := folder / "meson-bin").mkdir(exist_ok=True)
    lines = [f"#!{sys.executable}", "import sys", f"sys.path.insert(0, {str(installed('meson', version))!r})", change]
    (folder / "meson").write_text("\n".join([*lines, "from mesonbuild.mesonmain import main", "sys.exit(main())"]))
    (folder / "meson").chmod(0o755)
    return f"{folder}:{os.environ['PATH']}"


def listed(words):
    return json.dumps([str(word) for word in words]).replace('"', "'")


class RandomProject:
    """It leaves out the few forms that xrun fails and every Meson passes; see `test_what_xrun_alone_fails`."""

    def __init__(self, seed, size):
        self._rng, self._size = random.Random(seed), size

    def files(self):
        setup = f"""
            add_test_setup('usual', is_default: true, env: variables, exclude_suites: {listed(self._excluded())})
        """
        text = HEAD + self._variables() + setup + "".join(map(self._test, range(self._size)))
        return {"meson.build": text, "actor.c": actor(*OWN_VARIABLES, *NEWER_VARIABLES)}

    def _excluded(self):
        return [self._rng.choice(["one", ":one", "p:one"]), ":p", "other:two"]

    def _variables(self):
        rng, text = self._rng, "variables = environment()\n"
        names = [*OWN_VARIABLES, "UBSAN_OPTIONS"]
        unset = rng.choice(names[:4])
        for name in rng.choices([name for name in names if name != unset], k=rng.randint(0, 4)):
            if name in ("MALLOC_PERTURB_", "UBSAN_OPTIONS"):
                text += f"variables.set('{name}', '{rng.choice(['', '0' if name[0] == 'M' else 'verbosity=0'])}')\n"
                continue
            values = listed(rng.choices(["x", "", "a b", "$A", "y;z", "*"], k=rng.randint(1, 2)))
            separator = rng.choice(["", *(f", separator: '{each}'" for each in (",", " ", ";", "", "--"))])
            text += f"variables.{rng.choice(['set', 'append', 'prepend'])}('{name}', {values}{separator})\n"
        return text + (f"if is_new\nvariables.unset('{unset}')\nendif\n" if rng.random() < 0.3 else "")

    def _test(self, number):
        rng = self._rng
        protocol, should_fail = rng.choice(["exitcode", "exitcode", "gtest", "rust", *["tap"] * 6]), rng.random() < 0.3
        ending = rng.choice([[]] * 10 + [["exit", 1], ["exit", 1], ["exit", 77], ["exit", 99], ["raise", 15]])
        keys = {"protocol": f"'{protocol}'", "env": "variables", "should_fail": str(should_fail).lower()}
        lines, is_new = [], False
        if protocol == "tap":
            lines = self._tap(should_fail)
        elif protocol == "rust":
            results = rng.choices(["ok", "ok", "ignored", "FAILED", "odd", "ignored, slow"], k=rng.randint(0, 3))
            lines = [*(f"test a::b ... {result}" for result in results), "test result: ok. 1 passed"]
            ending, is_new = ending if "FAILED" in results else [], "ignored, slow" in results
        else:
            ending = rng.choice([ending, ["exit", rng.choice([1, 2, 77, 99, 127])]])
            if is_new := rng.random() < 0.3:
                keys["expected_exitcode"] = rng.choice([1, 77, 99])
        optional = {"suite": listed([rng.choice(["one", "two"])]), "priority": rng.randint(-2, 2)}
        optional |= {"workdir": "meson.current_source_dir()", "is_parallel": "false", "verbose": "true"}
        keys |= {key: value for key, value in optional.items() if rng.random() < 0.1}
        # In the actor's text, N is a line break and R a carriage return.
        text = rng.choice(["N", "N", "RN"]).join([*lines, *[""] * (rng.random() < 0.9)])
        keys["args"] = listed([f"t{number}", "out", text, "err", "not okN", *ending])
        test = f"test('t{number}', actor, {', '.join(f'{key}: {value}' for key, value in keys.items())})\n"
        return self._variables() + (f"if is_new\n{test}endif\n" if is_new else test)

    def _tap(self, should_fail):
        rng, count = self._rng, self._rng.randint(0, 4)
        numbers = list(range(1, count + 1))
        if not should_fail and rng.random() < 0.2:
            rng.shuffle(numbers)
        elif not should_fail and numbers and rng.random() < 0.2:
            numbers[-1] = rng.choice(["", "", count + 1, count - 1])
        version = rng.choice([[], ["TAP version 13"], ["TAP version 14"]])
        lines = []
        for number in numbers:
            directive = rng.choice([""] * 8 + [" # SKIP", "#skipped it", " # TODO x", " # todolist", " # a # SKIP"])
            lines.append(f"{rng.choice(['ok'] * 5 + ['not ok'])} {number}{rng.choice(['', ' - sum'])}{directive}")
            lines += rng.choice([[]] * 8 + [["# note"], [""], ["    not ok 1"], ["  ---", "  ok: 1", "  ..."]])
        plan = rng.choice([[f"1..{count}"]] * 8 + [[], [f"1..{count + 1}"]])
        lines = [*version, *rng.choice([plan + lines, lines + plan])]
        odd = ["Bail out! no", "TAP version 13", "TAP version 12", "  ---", "1..0 # SKIP", f"1..{count}"]
        odd += [f"1..{count} # SKIP", f"1..{count} # TODO", "  ---N  a: 1", "  ---N  a: 1NN  ...", "other text"]
        if rng.random() < 0.35:
            lines = [line for line in lines if line not in plan or rng.random() < 0.5]
            lines.insert(len(lines) if should_fail else rng.randint(0, len(lines)), rng.choice(odd))
        return lines


def journal(path, *left_out):
    """How each test was started, by its name."""
    text = re.sub(r"MALLOC_PERTURB_=[1-9]\d*", "MALLOC_PERTURB_=(drawn)", path.read_text())
    text = re.sub(r"--gtest_output=xml:/[^>]*/", "--gtest_output=xml:(sources)/", text)
    text = text.replace("abort_on_error=1:", "")  # left out on purpose; see suites/meson/environment.py
    for name in left_out:
        text = re.sub(rf" {name}=\S*", "", text)
    return {line.partition(" ")[0]: line for line in text.splitlines()}


def meson_test(source, folder, version):
    """For each test passed, failed or skipped. The journal is left in the folder."""
    folder.mkdir()
    env = GIVEN | {"PATH": path_with_meson(version, folder), "JOURNAL": str(folder / "journal")}
    call(["meson", "setup", folder / "build", source], folder, env)
    call(["meson", "test", "-C", "build"], folder, env, check=False)
    words = {"OK": "passed", "EXPECTEDFAIL": "passed", "SKIP": "skipped"}
    (log,) = folder.glob("build/meson-logs/testlog*.json")
    logged = map(json.loads, log.read_text().splitlines())
    return {re.split("[ :]", each["name"])[-1]: words.get(each["result"], "failed") for each in logged}


@pytest.mark.parametrize("seed", seeds(8))
def test_random_projects(project, tmp_path, seed):
    project.write(RandomProject(seed, 200).files())
    real = {version: meson_test(project.folder, tmp_path / version, version) for version in ("system", NEWEST)}
    for version, verdicts in real.items():
        assert min(Counter(verdicts.values())[each] for each in ("passed", "failed", "skipped")) >= 10
        ours, project.env["PATH"] = tmp_path / f"journal-{version}", path_with_meson(version, tmp_path)
        run = project.matrix(NATIVE, p={"meson": ".", "env": GIVEN | {"JOURNAL": str(ours)}}).run()
        excluded = {case["case"] for case in run.results["cases"] if "setup excludes" in case.get("message", "")}
        got = {name: outcome for name, outcome in outcomes(run, CELL).items() if name not in excluded}
        # An old Meson skips a test whose TAP output is invalid and has no result. xrun fails it, as the newest does.
        stricter = {
            name: "failed" for name, said in verdicts.items() if (said, real[NEWEST][name]) == ("skipped", "failed")
        }
        assert got == verdicts | stricter
        left_out = [] if version == NEWEST else NEWER_VARIABLES
        assert journal(ours, *left_out) == journal(tmp_path / version / "journal", *left_out)
        assert "does not apply" not in words_of(run)


def run_tests(project, text, files=None, **keys):
    suite = {"meson": ".", "env": {"JOURNAL": "/dev/null", **keys.pop("env", {})}, **keys}
    return project.write({"meson.build": text, "actor.c": actor("A"), **(files or {}), **strict_matrix(p=suite)}).run()


def test_what_xrun_alone_fails(project, tmp_path):
    """The newest Meson passes each of these, although a result is missing or the program has failed otherwise."""
    project.env["PATH"] = path_with_meson(NEWEST, tmp_path)
    text = """
        test('twice', actor, args: ['t', 'out', 'ok 1Nok 3Nok 3N'], protocol: 'tap')
        test('gives-up', actor, args: ['t', 'out', 'Bail out!Nnot okN'], protocol: 'tap', should_fail: true)
        test('status', actor, args: ['t', 'out', 'test a ... okN', 'exit', '1'], protocol: 'rust')
        library = shared_library('gone', 'gone.c')
        needs = executable('needs', 'needs.c', link_with: library)
        test('unstarted', find_program('sh'), args: ['-c', 'rm libgone.so; ./needs'], depends: needs, should_fail: true)
    """
    files = {"gone.c": "int gone(void) { return 1; }", "needs.c": "int gone(void); int main(void) { return gone(); }"}
    run = run_tests(project, HEAD + text, files)
    assert run.statuses(CELL) == dict.fromkeys(["twice", "gives-up", "status"], "failed") | {"unstarted": "error"}, run


def test_a_rust_tests_exit_status_neither_hides_nor_stands_for_a_failure(project):
    text = """
        test('hides', actor, args: ['t', 'out', 'test a ... FAILEDN', 'exit', '77'], protocol: 'rust')
        test('stands', actor, args: ['t', 'out', 'test a ... okN', 'exit', '1'], protocol: 'rust', should_fail: true)
    """
    run = run_tests(project, HEAD + text)
    assert run.statuses(CELL) == {"hides": "failed", "stands": "failed"}, run


def test_tap_errors_separators_and_the_projects_own_sanitizer(project):
    text = """
        project('p', 'c', default_options: ['b_sanitize=undefined'])
        actor = executable('actor', 'actor.c')
        foreach name, output : {
          'open-block': 'TAP version 13Nok 1N  ---N  a: 1N',
          'late-plan': 'ok 1N1..2Nok 2N',
          'skip-plan': '1..1 # SKIPNok 1N'
        }
          test(name, actor, args: [name, 'out', output], protocol: 'tap')
        endforeach
        test('overflow', executable('overflow', 'overflow.c'))
        variables = environment({'TSAN_OPTIONS': 'verbosity=0'})
        variables.append('BACKENDS', 'neon', separator: ',')
        test('shown', executable('shown', 'shown.c'), env: variables)
    """
    files = {
        "overflow.c": "int main(int count, char **words) { volatile int sum = 2147483647; sum += count; return 0; }",
        "shown.c": """
            #include <stdio.h>
            #include <stdlib.h>
            int main(void) {
                printf("%s %s %s", getenv("BACKENDS"), getenv("TSAN_OPTIONS"), getenv("MALLOC_PERTURB_"));
                return 1;
            }
        """,
    }
    run = run_tests(
        project, text, files, env={"UBSAN_OPTIONS": "verbosity=0", "TSAN_OPTIONS": "a=1", "MALLOC_PERTURB_": "0"}
    )
    assert run.statuses(CELL) == dict.fromkeys(
        ["open-block", "late-plan", "skip-plan", "overflow", "shown"], "failed"
    ), run
    assert "undefined behaviour: signed integer overflow" in run.case(CELL, "overflow")["message"]
    assert run.case(CELL, "shown")["printed"] == "neon a=1:verbosity=0 0"


def test_what_a_later_meson_adds_is_a_gap(project, tmp_path):
    change = """
from mesonbuild.backend.backends import TestProtocol, TestSerialisation
TestSerialisation.__post_init__ = lambda test: vars(test).update(retries=2, unused=None)
TestProtocol.GTEST._name_ = "LATER"
"""
    project.env["PATH"] = path_with_meson(NEWEST, tmp_path, change)
    run = run_tests(project, HEAD + "test('t', actor, args: 't', protocol: 'gtest')")
    assert run.code == 3 and "unused" not in run.stdout, run
    assert all(f"does not apply the test {what}" in words_of(run) for what in ("field retries", "protocol later")), run
