"""Random CMake projects that use all of CTest's rules, and the real CMake in several versions."""

import os
import random
import re
import shutil
import subprocess
import sys
from pathlib import Path

from support import FIXTURES, need, unavailable

CMAKES = ["system", "4.4.2", "4.5.1"]
"""The Makefile installs the last two."""
HEAD = "cmake_minimum_required(VERSION 3.22)\nproject(p C)\nenable_testing()\n"
_OUTCOMES = {"Passed": "passed", "Skipped": "skipped", "Not Run (Disabled)": "skipped", "Timeout": "timeout"}


def path_with_cmake(version):
    need("cmake", "ninja")
    if version == "system":
        return os.environ["PATH"]
    folder = Path(sys.prefix, "cmake", version, "cmake/data/bin")
    if not folder.is_dir():
        unavailable(f"needs CMake {version}, which `make test` installs")
    return f"{folder}:{os.environ['PATH']}"


def run_ctest(build, env, *options):
    """Its exit status, and for each test passed, failed, skipped or timeout."""
    argv = [shutil.which("ctest", path=env["PATH"]), *options]
    done = subprocess.run(argv, cwd=build, env=env, stdin=subprocess.DEVNULL, capture_output=True, timeout=600)
    lines = re.findall(r"Test +#\d+: (.+?) \.+[ *]*(.*)", done.stdout.decode(errors="replace"))
    return done.returncode, {
        name: next((ours for theirs, ours in _OUTCOMES.items() if said.startswith(theirs)), "failed")
        for name, said in lines
    }


def build_and_run_ctest(source, build, env, configuration="Debug"):
    configure = ["cmake", "-S", source, "-B", build, "-G", "Ninja", f"-DCMAKE_BUILD_TYPE={configuration}"]
    for argv in (configure, ["ninja", "-C", build]):
        done = subprocess.run(argv, env=env, capture_output=True, text=True, timeout=600)
        assert done.returncode == 0, done.stdout + done.stderr
    return run_ctest(build, env, "-C", configuration)


def outcomes(run, cell):
    """xrun's statuses in the same words. An `error` stays one, so it agrees with nothing."""
    words = {"identical": "passed", "reference": "passed", "crashed": "failed"}
    found = {name: words.get(status, status) for name, status in run.statuses(cell).items()}
    # A test that only runs the host's tools passes by its own verdict, which is all that CTest knows of.
    return found | {gap["case"]: "passed" for gap in run.results["gaps"] if "started no program" in gap["message"]}


def literal(text):
    return f"[==[{text}]==]"


def random_pattern(rng):
    """Valid or not, and with much that means something else in other dialects."""
    pieces = [*"aabb1d.", *"^$*+?|", ".*", "(a|b)", "(ab)", "(a*)", "(|a)", "é", "\n", "-", "{2}", " "]
    pieces += [r"\d", r"\.", r"\n", r"\b", "[ab]", "[^a]", "[a-c]", r"[\d]", "[]a]", "[-a]", "[a-]", "[é]"]
    rare = [*"()[]\\", "[b-a]", "[a-c-e]", "[[:digit:]]", "(?i)", "(a?)" * 10, "(a?)" * 32, "[^]]", "[--1]"]
    return "".join(rng.choice(rare if rng.random() < 0.08 else pieces) for _ in range(rng.randint(1, 4)))


def random_text(rng):
    pieces = [*"aaabbb1dn.-]\\ NNRZ", "é", "RN", "{2}"]
    text = "".join(rng.choices(pieces, k=rng.randint(0, 6)))
    return text + rng.choice(["<CTestDetails>a</CTestDetails>", "<CTestLabel>b</CTestLabel>N", *[""] * 18])


class RandomProject:
    """Its tests are in three folders. Each starts the program `actor`, which keeps a journal."""

    def __init__(self, seed, size):
        self._rng, self._size = random.Random(seed), size
        # A test depends only on those of a lower rank, so there is no circle.
        self._ranks = self._rng.sample(range(size), size)

    def files(self):
        rng, lists = self._rng, {"": [], "one/": [], "two/": []}
        for number in range(self._size):
            lists[rng.choice(list(lists))].append(self._test(number))
        custom = f"""
            set(CTEST_CUSTOM_TESTS_IGNORE {" ".join(f"t{each}" for each in rng.sample(range(self._size), 3))} none)
            set(CTEST_CUSTOM_PRE_TEST "./actor pre make early.txt out 'a b' out a\\\\ b" "mkdir made-early")
            set(CTEST_CUSTOM_POST_TEST "./actor post need early.txt")
            set(ENV{{B}} custom)
        """
        top = """
            add_executable(actor actor.c)
            configure_file(CTestCustom.cmake . COPYONLY)
            file(WRITE ${CMAKE_BINARY_DIR}/plain.sh "exec ${CMAKE_BINARY_DIR}/actor \\"$@\\"\\n")
            file(CHMOD ${CMAKE_BINARY_DIR}/plain.sh PERMISSIONS OWNER_READ OWNER_EXECUTE)
            add_subdirectory(one)
        """
        return {
            "actor.c": (FIXTURES / "ctest-agreement/actor.c").read_text(),
            "CTestCustom.cmake": custom,
            "CMakeLists.txt": HEAD + top + "\n".join([*lists[""], "add_subdirectory(two)"]),
            "one/CMakeLists.txt": "\n".join(lists["one/"]),
            "two/CMakeLists.txt": "\n".join(lists["two/"]),
        }

    def _test(self, number):
        rng, name = self._rng, f"t{number}"
        if rng.random() < 0.04:
            command = "install -m755 ${CMAKE_BINARY_DIR}/plain.sh ${CMAKE_BINARY_DIR}/made.sh"
        else:
            command = f"{self._program()} {name} {' '.join(map(literal, self._actions()))}"
        if rng.random() < 0.1:
            added = f"add_test({name} {command.replace('$<TARGET_FILE:actor>', 'actor')})"
        else:
            only = rng.choice(["Debug", "Release", "debug Release", "Nightly"])
            added = f"add_test(NAME {name} COMMAND {command} {f'CONFIGURATIONS {only}' if rng.random() < 0.1 else ''})"
        properties = dict(self._properties(number))
        if command.startswith("../") and properties.get("WORKING_DIRECTORY") == "one":
            # From a relative folder, CTest 4.4.2 takes ../actor for /actor. 3.25 and 4.5.1 find the program.
            properties["WORKING_DIRECTORY"] = "${CMAKE_BINARY_DIR}/one"
        lines = (f'set_property(TEST {name} PROPERTY {key} "{value}")\n' for key, value in properties.items())
        return f"{added}\n" + "".join(lines)

    def _program(self):
        build = "${CMAKE_BINARY_DIR}"
        others = ["./actor", "../actor", "nowhere", f"{build}/plain.sh", f"{build}/made.sh", f"{build}/CMakeCache.txt"]
        others += ["$<TARGET_FILE:actor>", "plain.sh", f"env {build}/actor", f"${{CMAKE_COMMAND}} -E env {build}/actor"]
        self._in_script = self._rng.random() < 0.3
        return self._rng.choice(others) if self._in_script else "actor"

    def _actions(self):
        rng, words = self._rng, []
        for _ in range(rng.randint(0, 4)):
            words += [rng.choice(["out", "err"]), random_text(rng).replace("\\", "/").replace("]", "")]
        if rng.random() < 0.25:
            words += [rng.choice(["make", "make", "need", "remove"]), "x.txt"]
        if rng.random() < 0.1:
            words += ["keep", rng.choice(["", "a;b", "$a", "'", "a b", "@A@"])]
        if rng.random() < 0.3:
            words += ["exit", rng.choice([1, 77, 125, 127, 255])]
        elif rng.random() < 0.1 and not self._in_script:
            words += ["raise", rng.choice([6, 11, 15])]
        return words

    def _properties(self, number):
        rng, rank = self._rng, self._ranks[number]
        earlier = [f"t{other}" for other in range(self._size) if self._ranks[other] < rank]
        operations = ["set", "unset", "reset", "string_append", "string_prepend", "path_list_append"]
        operations += ["path_list_prepend", "cmake_list_append", "cmake_list_prepend"]

        def some(make):
            return ";".join(make() for _ in range(rng.randint(1, 3)))

        def variable():
            """A shell drops the odd name natively, and QEMU sets it all the same."""
            return rng.choice(["A", "A", "B", "INHERITED", "A" if self._in_script else "odd.name"])

        def word():
            return rng.choice(["", "x", "y z", "a=b:c", "'"])

        def patterns():
            return re.sub(r'[\\"$]', r"\\\g<0>", some(lambda: random_pattern(rng)))

        def modification():
            return f"{variable()}={'wrong' if rng.random() < 0.03 else rng.choice(operations)}:{word()}"

        # A tenth of the ranks shares a fixture: the first set it up, the last clean it up.
        fixture, place = divmod(rank, 10)
        role = "SETUP" if place < 2 else "CLEANUP" if place == 9 else "REQUIRED"
        folders = ["${CMAKE_BINARY_DIR}", "${CMAKE_SOURCE_DIR}", "${CMAKE_BINARY_DIR}/made-early"]
        folders += ["one", "nowhere", ".", ""]
        choices = [
            (0.25, "PASS_REGULAR_EXPRESSION", patterns),
            (0.15, "FAIL_REGULAR_EXPRESSION", patterns),
            (0.08, "SKIP_REGULAR_EXPRESSION", patterns),
            (0.15, "WILL_FAIL", lambda: rng.choice(["ON", "yes", "OFF", "2"])),
            (0.15, "SKIP_RETURN_CODE", lambda: rng.choice([77, 77, 0, 1, 333])),
            (0.05, "DISABLED", lambda: rng.choice(["TRUE", "0"])),
            (0.15, "WORKING_DIRECTORY", lambda: rng.choice(folders)),
            (0.08, "REQUIRED_FILES", lambda: rng.choice(["x.txt", "${CMAKE_BINARY_DIR}/early.txt", "."])),
            (0.3, "ENVIRONMENT", lambda: some(lambda: variable() + rng.choice([f"={word()}"] * 4 + [""]))),
            (0.3, "ENVIRONMENT_MODIFICATION", lambda: some(modification)),
            (0.15, "DEPENDS", lambda: some(lambda: rng.choice([*earlier, "none"]))),
            (0.15, "COST", lambda: rng.choice([-1, 1, 2.5])),
            (0.35, f"FIXTURES_{role}", lambda: f"f{fixture}"),
            (0.05, "TIMEOUT", lambda: rng.choice([0, 100])),
            (0.03, "TIMEOUT_SIGNAL_NAME", lambda: rng.choice(["SIGTERM", "TERM"])),
            (0.03, "TIMEOUT_SIGNAL_GRACE_PERIOD", lambda: rng.choice([1, 100])),
            (0.05, rng.choice(["RUN_SERIAL", "PROCESSORS", "RESOURCE_LOCK", "LABELS", "MY_OWN"]), lambda: 1),
        ]
        chosen = {key: make() for chance, key, make in choices if rng.random() < chance}
        if "DISABLED" in chosen:  # with a missing folder, CTest prints "Not Run" for it but counts no failure
            chosen.pop("WORKING_DIRECTORY", None)
        return chosen.items()
