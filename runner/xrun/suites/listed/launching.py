"""Turns a test into the command that starts it, on the machine that runs the cell."""

import re
import shlex
from dataclasses import dataclass, replace
from itertools import dropwhile
from pathlib import Path, PurePosixPath

from xrun.machines.base import Machine
from xrun.platforms.binaries import Binary
from xrun.platforms.loader import LIBRARY_PATH
from xrun.suites.listed.ctest import InvalidTest, Test, as_ctest_reads
from xrun.suites.listed.environment import environment_of
from xrun.suites.project.binaries import binaries_in
from xrun.suites.project.built import BuiltProject
from xrun.suites.project.collecting import Launch
from xrun.suites.project.frameworks import Framework

_LOCATE = Path(__file__).with_name("locate.sh").read_text()
_TO_THE_END = Path(__file__).with_name("to_the_end.sh").read_text()
_ENVIRONMENT = ("ENVIRONMENT", "ENVIRONMENT_MODIFICATION")
_NOT_RUN = {
    "no-folder": "its working directory {} does not exist",
    "no-file": "its required file {} is missing",
    "no-program": "there is no program {}",
    "not-executable": "{} is not executable",
}
_MUST_EXIST = '[ -x "$1" ] || { echo "xrun-cannot: there is no program $1 to run" >&2; exit 125; }'
"""Reports a missing program as xrun's own error. Without it the shell would fail, and so satisfy WILL_FAIL."""


class CannotLaunch(Exception):
    """CTest would start the test, but xrun cannot do so in this cell. The message says what to do."""


def install_cmake_stand_in(project: BuiltProject) -> None:
    """Give a separate runner cmake.sh, so that tests which call `cmake -E` work even if it has no CMake."""
    setup = project.context.setup
    if setup.runner is not setup.builder:
        setup.runner.put(project.root, {"bin/xrun-cmake": Path(__file__).with_name("cmake.sh").read_bytes()})


@dataclass(frozen=True)
class TestLauncher:
    project: BuiltProject
    test: Test

    @property
    def folder(self) -> PurePosixPath:
        """The test's working directory on the runner. As in CTest, a relative one starts from the top of the build."""
        return self.project.root / "build" / self.project.there(self.test.properties.get("WORKING_DIRECTORY", ""))

    def command(self) -> list[str]:
        """Return the test's command, without any emulator that the project puts before a target's program."""
        project, setup = self.project, self.project.context.setup
        argv = without_googletest_script([project.there(word) for word in self.test.command]) or [""]
        name = PurePosixPath(argv[0]).name
        if name == "xrun-emulator" and len(argv) > 1 and project.is_program(self.folder / argv[1]):
            return argv[1:]
        if name.startswith("qemu-"):  # the project's own emulator would not have the cell's CPU
            return next((argv[at:] for at, word in enumerate(argv) if project.is_program(self.folder / word)), argv)
        if name == "cmake" and setup.runner is not setup.builder:
            return [str(project.root / "bin/xrun-cmake"), *argv[1:]]
        return argv

    def framework(self) -> Framework | None:
        """The framework of the test's program, if the test is one whose sub-tests can be cases of their own."""
        test, words = self.test, self.command()
        if test.program:
            words = [self.project.there(test.program)]
        elif PurePosixPath(words[0]).name == "env" or words[1:3] == ["-E", "env"]:
            words = list(dropwhile(lambda word: "=" in word or word in ("-E", "env", "--"), words[1:])) or [""]
        if words[0].endswith("/xrun-emulator"):
            words = words[1:] or [""]
        framework = self.project.framework_of(self.folder / words[0])
        if framework is None or framework.stays_whole(test.name, words[1:]):
            return None
        reads_output = test.has_patterns or test.is_judged_by_stdout or "TIMEOUT_AFTER_MATCH" in test.properties
        is_inverted = test.properties.get("WILL_FAIL") or test.listed("PASS_REGULAR_EXPRESSION")
        return None if is_inverted or (reads_output and not framework.keeps_stdout) else framework

    def launch(self, *, one_stream: bool) -> Launch:
        """Work out how to start the test. Raises `InvalidTest` or `CannotLaunch` if it must not be started."""
        test, context = self.test, self.project.context
        test.check_properties()
        program, *arguments = self.command()
        start, direct = self._start(program)
        argv, env = self._with_environment([*start, *arguments], direct=direct, one_stream=one_stream)
        slots = context.setup.runner.slots.total if test.properties.get("RUN_SERIAL") else 0
        return Launch(
            name=test.name,
            argv=argv,
            cwd=self.folder,
            env=env,
            timeout=self._timeout(),
            direct=start[-1] if direct else "",
            slots=slots or test.properties.get("PROCESSORS", 1),
            new_timeout=self._timeout_after_match if "TIMEOUT_AFTER_MATCH" in test.properties else None,
            one_stream=one_stream,
        )

    def _start(self, program: str) -> tuple[list[str], bool]:
        """Return the words that start a program, and whether the program is one of the target's."""
        project, path = self.project, self.folder / program
        # The usual test needs no checks: it starts a program that was built, from a folder above it.
        if project.is_program(path) and path.is_relative_to(self.folder) and not self.test.listed("REQUIRED_FILES"):
            return [str(path)], True
        form, found = self.locate(program)
        if project.is_program(found):
            return [found], True
        kind = project.kind_of(found)
        if kind is None and form == "binary" and PurePosixPath(found).is_relative_to(project.root):
            kind = self._kind_of_new(found)
        if kind is Binary.FOREIGN:
            raise CannotLaunch(
                f"{project.tidy(found)} was not built for {project.context.facts.arch}. "
                "In a nested CMake project, pass on CMAKE_TOOLCHAIN_FILE; or leave the test out with `tests`."
            )
        if kind is Binary.STRAY:
            raise CannotLaunch(
                f"an earlier test made {project.tidy(found)} without this cell's compiler and flags. "
                "Let it use CMAKE_C_COMPILER; in a nested CMake project, pass on CMAKE_TOOLCHAIN_FILE."
            )
        if kind is Binary.PROGRAM:
            return [project.there(project.workspace.emulator), found], True
        return [found], False

    def _kind_of_new(self, path: str) -> Binary | None:
        """Classify a program that did not exist when the build ended, such as one that an earlier test made."""
        project, program = self.project, PurePosixPath(path)
        name = re.sub(r"[][*?\\]", r"\\\g<0>", program.name)
        found = binaries_in(project.context.setup.runner, program.parent, project.workspace, "-name", name)
        return found.get(program.name)

    def locate(self, program: str) -> tuple[str, str]:
        """Find a program as CTest would, after CTest's own checks. Returns `binary` or `script`, and its path."""
        project, setup = self.project, self.project.context.setup
        required = [project.there(name) for name in self.test.listed("REQUIRED_FILES")]
        outcome, path = self._look_up(setup.runner, self.folder, program, required)
        elsewhere = setup.runner is not setup.builder and not program.startswith(f"{project.root}/")
        if outcome == "no-program" and elsewhere and self._look_up(setup.builder, "/", program, [])[0] != outcome:
            raise CannotLaunch(
                f"the test runs {program}, which {setup.runner.name} lacks. {setup.advice_for_missing_tool}"
            )
        if outcome in _NOT_RUN:
            raise InvalidTest(_NOT_RUN[outcome].format(project.tidy(path)))
        return outcome, path

    def _look_up(self, machine: Machine, folder: object, program: str, required: list[str]) -> tuple[str, str]:
        project = self.project
        env = project.workspace.environment() if machine is project.context.setup.builder else project.environment
        # The project's scripts may change CTest's own PATH, which affects the search. The test's ENVIRONMENT does not,
        # since CTest applies it afterwards.
        changes = environment_of(replace(self.test, properties={}), project.there)
        script = "\n".join([*changes.lines, f"magic={project.platform.binaries.magic.decode()}", _LOCATE])
        configuration = self.test.settings.configuration
        printed = machine.run_script(script, folder, configuration, program, *required, env=env | changes.fixed)
        return printed.partition(" ")[::2]

    def _with_environment(self, argv: list[str], *, direct: bool, one_stream: bool) -> tuple[list[str], dict[str, str]]:
        """Return the command, wrapped in a shell if it needs one, and the variables to set before that shell starts.

        The test's own variables are set inside the shell, so that one such as LD_PRELOAD does not affect the shell
        itself.
        """
        environment = environment_of(self.test, self.project.there)
        own = {each.partition("=")[0] for name in _ENVIRONMENT for each in self.test.listed(name)}
        # This one cannot be set inside the shell, since `run_test` still has to add the folders of the suite's
        # packages.
        own -= {LIBRARY_PATH}
        env = {name: value for name, value in environment.fixed.items() if name not in own}
        lines = [f"export {name}={shlex.quote(value)}" for name, value in environment.fixed.items() if name in own]
        lines += environment.lines
        nonstandard = [f"{name}={value}" for name, value in environment.nonstandard.items()]
        # Without the watcher, a wrapper script stands in the program's place.
        if nonstandard and not self.project.watcher:
            lines.append(self._set_by_qemu(nonstandard))
        if direct and not (lines or nonstandard or one_stream):
            return argv, env
        # As under CTest, a script without a #! line is then run by the shell.
        start = f'exec /usr/bin/env -- {shlex.join(nonstandard)} "$@"' if nonstandard else 'exec "$@"'
        if one_stream and not direct:
            lines = ["xrun_test() {", *lines, start, "}", _TO_THE_END]
        else:
            lines.append(f"{start} 2>&1" if one_stream else start)
        return ["/bin/sh", "-c", "\n".join([_MUST_EXIST, *lines]), "sh", *argv], env

    def _set_by_qemu(self, nonstandard: list[str]) -> str:
        """Return a shell line that has QEMU set these variables, which the wrapper script's shell would drop."""
        for entry in nonstandard:
            if not self.project.context.launcher.qemu or "," in entry:
                raise CannotLaunch(
                    f"xrun cannot pass the variable {entry.partition('=')[0]} to the program in this cell. "
                    "Give it a name of letters, digits and underscores."
                )
        return f"export QEMU_SET_ENV={shlex.quote(','.join(nonstandard))}"

    def _timeout(self) -> float:
        context = self.project.context
        own = self.test.properties.get("TIMEOUT", -1)
        if own < 0 and not context.suite.timeout:
            own = self.test.settings.timeout
        return self._raised(own) if own > 0 and not context.job.debugger else context.job.cell.timeout(context.suite)

    def _timeout_after_match(self, printed: str) -> float | None:
        whole_lines = self.project.as_built(printed[: printed.rfind("\n") + 1])
        if self.test.finds("TIMEOUT_AFTER_MATCH", as_ctest_reads(whole_lines.encode())) is None:
            return None
        return self._raised(self.test.properties["TIMEOUT_AFTER_MATCH"]["timeout"])

    def _raised(self, limit: float) -> float:
        """Raise a limit to the target's `timeout`.

        The project chose it for real hardware, and the target may be slower.
        """
        return max(limit, self.project.context.job.cell.target.timeout or 0)


def without_googletest_script(argv: list[str]) -> list[str]:
    """Replace a call of GoogleTest's launch script with the command that the script would run.

    With DISCOVERY_MODE PRE_TEST, CMake 4.4 starts each test through this CMake script, which a host could not run.
    """
    if not argv or not argv[-1].endswith("/Modules/GoogleTest/LaunchTest.cmake"):
        return argv
    given = dict(word.partition("=")[::2] for word in argv if word.startswith("TEST_"))
    executor = given["TEST_EXECUTOR"].split(";") if given.get("TEST_EXECUTOR") else []
    extra = given["TEST_EXTRA_ARGS"].split(";") if given.get("TEST_EXTRA_ARGS") else []
    xml = [f"--gtest_output=xml:{given['TEST_XML_OUTPUT']}"] if given.get("TEST_XML_OUTPUT") else []
    chosen = [f"--gtest_filter={given['TEST_FILTER']}", "--gtest_also_run_disabled_tests"]
    return [*executor, given["TEST_EXECUTABLE"], *chosen, *xml, *extra]
