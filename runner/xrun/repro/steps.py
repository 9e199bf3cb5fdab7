"""The shell commands that build and run one case without xrun. They start in a folder that holds `source`."""

import posixpath
import re
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

from xrun.build.flags import CXX_SUFFIXES, Flags, flags_of, library_flags, static_flag
from xrun.build.tree import files_of
from xrun.build.workspace import has_assertions
from xrun.errors import XrunError
from xrun.experiments.inputs import call_of, with_calls
from xrun.machines.base import Command, Content
from xrun.passed import Passed
from xrun.repro.reproduction import Reproduction
from xrun.suites.base import Hooks, JobContext
from xrun.suites.cmake.plan import CMakePlan
from xrun.suites.kernels.glue import glue
from xrun.suites.kernels.model import Kernel
from xrun.suites.kernels.plan import KernelPlan
from xrun.suites.kernels.programs import HARNESS, Commands, Group, build_programs
from xrun.suites.project.built import without_programs
from xrun.toolchains.sites import setup_for

CC, CXX, RUN = "$TARGET_CC", "$TARGET_CXX", "$RUN"
"""They stand unquoted in the commands, for the compilers and the emulator with their options."""
LIBRARIES = "LIBRARIES"
_PLAIN_BUILD = re.compile(r"(\s*\$\{?C(C\}? .*\$\{?CFLAGS|XX\}? .*\$\{?CXXFLAGS)[^\n;&|]*(&&|;)?)*\s*")


@dataclass
class Steps:
    context: JobContext
    build: list[str] = field(default_factory=list)
    run: str = ""
    files: dict[str, Content] = field(default_factory=dict)
    roots: dict[str, str] = field(default_factory=dict)
    """Folders of this machine, and the variables that stand for them."""
    left_out: dict[str, str] = field(default_factory=dict)
    """The project's files that are not among `files`, each with the reason."""
    secrets: list[str] = field(default_factory=list)
    """The names of the `env` values in the commands that look like secrets."""

    @property
    def passed(self) -> dict[str, Passed]:
        """The commands need these from the environment in which they are run."""
        env = self.context.job.cell.env(self.context.suite)
        return {name: value for name, value in env.items() if isinstance(value, Passed)}

    def words(self, words: Iterable[object]) -> str:
        return " ".join(self._word(str(word)) for word in words)

    def _word(self, word: str) -> str:
        pieces = re.split(f"({'|'.join(map(re.escape, self.roots))})", word) if self.roots else [word]
        quoted = (f'"${self.roots[each]}"' if each in self.roots else shlex.quote(each) for each in pieces if each)
        return "".join(quoted) or "''"

    def settings(self, env: Mapping[str, str]) -> str:
        return "".join(f"{name}={self._word(value)} " for name, value in env.items())


def steps_for(found: Reproduction) -> Steps:
    rerunner, cell = found.rerunner, found.cell
    setup = setup_for(rerunner.session, cell, rerunner.plan.needs(cell))
    job = rerunner.job(cell, [found.result.case])
    context = JobContext(
        session=rerunner.session,
        job=job,
        setup=setup,
        facts=found.seen.facts,
        launcher=setup.launcher,
        seen={},
        hooks=Hooks(),
    )
    steps = Steps(context, ['WORK=$(mktemp -d "$PWD/work.XXXXXX") && cp -R source "$WORK" && cd "$WORK/source"'])
    if setup.libraries:
        steps.roots[str(setup.libraries.root)] = LIBRARIES
    if env := {name: value for name, value in cell.env(context.suite).items() if not isinstance(value, Passed)}:
        steps.build.append(f"export {steps.settings(env).strip()}")
    if isinstance(rerunner.plan, KernelPlan):
        _kernel(steps, rerunner.plan, found.result.case)
    else:
        _take_tree(steps)
        if isinstance(rerunner.plan, CMakePlan):
            _cmake(steps, rerunner.plan.project)
            _ctest(steps, found.commands)
        else:
            _command(steps, found.result.case)
    return steps


def _take_tree(steps: Steps) -> None:
    context = steps.context
    files = files_of(context.session, context.job.plan.tree)
    files = without_programs(files, context) if context.suite.build or context.suite.cmake else files
    steps.files |= {f"source/{name}": content for name, content in files.items()}


def _flags(context: JobContext) -> Flags:
    flags = flags_of(context.job.cell, context.setup, context.suite)
    return Flags(flags.c, flags.cxx, (*flags.link, *static_flag(context.setup), *library_flags(context.suite)))


def _use_tools(steps: Steps) -> None:
    """A project's own build gets compilers that put the profile's flags last, as they were in the run."""
    context, flags = steps.context, _flags(steps.context)
    arch, prefix = context.job.cell.arch, context.setup.toolchain.prefix
    steps.files["tools.sh"] = Path(__file__).with_name("tools.sh")
    steps.build.append('. "$WORK/../tools.sh"')
    for name, compiler, own in (("cc", CC, flags.c), ("c++", CXX, flags.cxx)):
        last = [flag for flag in own if flag.startswith(("-O", "-f"))] + ["-UNDEBUG"] * has_assertions(own)
        linking = [flag for flag in flags.link if flag not in own]
        steps.build.append(f'compiler {name} "{compiler}" {steps.words(own)} -- {steps.words([*last, *linking])}')
    target = [arch.uname, arch.meson, arch.byte_order, prefix] if context.launcher.prefix or prefix else []
    steps.build.append(f'describe_target "{RUN}" {steps.words(target)}'.strip())


def _cmake(steps: Steps, project: str, targets: tuple[str, ...] = ()) -> None:
    context = steps.context
    _use_tools(steps)
    kind = "Debug" if has_assertions(_flags(context).c) else "Release"
    options = [f"-DCMAKE_BUILD_TYPE={kind}", *["-DBUILD_SHARED_LIBS=OFF"] * (context.setup.linkage == "static")]
    options += [f"-DCMAKE_{language}_FLAGS_{kind.upper()}=" for language in ("C", "CXX")]
    steps.build += [
        f'cmake -S {steps.words([project])} -B ../build -DCMAKE_TOOLCHAIN_FILE="$XRUN_CMAKE_TOOLCHAIN_FILE" '
        + steps.words([*options, *context.suite.options]),
        f"cmake --build ../build --parallel 2 {steps.words(['--target', *targets] if targets else [])}".strip(),
    ]


def _ctest(steps: Steps, commands: list[Command]) -> None:
    """The test's own command, and before it those of its fixtures."""
    steps.build += ["emulate_programs", 'export XRUN_OUT="$WORK/out"; mkdir "$XRUN_OUT"']
    lines = []
    for command in commands:
        steps.roots[str(PurePosixPath(command.env["XRUN_EMULATOR"]).parents[1])] = "WORK"
        argv = ["cmake" if re.search(r"/(xrun-)?cmake$", word) else word for word in command.argv]
        lines.append(f"(cd {steps.words([command.cwd])} && {steps.words(argv)})")
    steps.build += lines[:-1]
    steps.run = "".join(lines[-1:])


def _command(steps: Steps, case: str) -> None:
    context, flags = steps.context, _flags(steps.context)
    build, run = (context.suite.build or "").strip(), (context.suite.run or {})[case].strip()
    names = {
        "XRUN_CELL": context.cell_name,
        "XRUN_ARCH": context.facts.arch,
        "XRUN_TRIPLET": context.job.cell.arch.triplet,
    }
    flagged = {"CFLAGS": flags.c, "CXXFLAGS": flags.cxx, "LDFLAGS": flags.link}
    named = {name: value for name, value in names.items() if name in build + run}
    simple_flags = all(shlex.quote(flag) == flag for each in flagged.values() for flag in each)
    direct = re.fullmatch(r"\./[^;&|\n`(]*", run) and not any(
        name == f"source/{run.split()[0][2:]}" for name in steps.files
    )
    plain = direct and simple_flags and _PLAIN_BUILD.fullmatch(build) and ("LDFLAGS" in build or flags.link == flags.c)
    if plain and not re.search(r" -(O|DNDEBUG)", build):
        named |= {name: " ".join(value) for name, value in flagged.items() if name in build}
        compilers = "".join(f'{name}="{value}" ' for name, value in (("CC", CC), ("CXX", CXX)) if name in build)
        steps.build.append(f'export {compilers}{steps.settings(named)}XRUN_SOURCE="$PWD" XRUN_OUT="$WORK/out"')
        steps.build += ['mkdir "$XRUN_OUT"', *build.splitlines()]
        steps.run = f"{RUN} {run}"
        return
    _use_tools(steps)
    steps.build += [f'export {steps.settings(named)}XRUN_SOURCE="$PWD" XRUN_OUT="$WORK/out"', 'mkdir "$XRUN_OUT"']
    steps.build += [*([f"sh -ec {shlex.quote(build)}"] if build else []), "emulate_programs"]
    steps.run = f"sh -ec {shlex.quote(run)}"


def _kernel(steps: Steps, plan: KernelPlan, case: str) -> None:
    context, kernel = steps.context, plan.kernels[plan.record(case).kernel]
    recipe = kernel.recipe
    with plan.prepared(context) as (commands, root):
        cxx = _glue_is_cxx(commands, kernel, root)
        source = f"caller.{'cpp' if cxx else 'c'}"
        units = [(f"../../{source}", commands.compile(recipe, "", ("-w", "-I."), cxx=cxx), cxx)]
        for each in commands.sources(recipe):
            is_cxx = each.path.endswith(CXX_SUFFIXES)
            units.append((each.path, commands.compile(recipe, each.path, each.flags, cxx=is_cxx), is_cxx))
        if plan.suite.link:
            steps.roots[str(root.parent)] = "WORK"
            _take_tree(steps)
            _cmake(steps, plan.project, plan.suite.link)
        else:
            _take_needed(steps, commands, root, [(_includes(plan, kernel.name), *units[0][1:]), *units[1:]])
        units.append(("../../harness.c", commands.harness(), False))
        for number, (path, flags, is_cxx) in enumerate(units):
            steps.build.append(f"{CXX if is_cxx else CC} {steps.words([*flags, '-c', path])} -o ../{number}.o")
        objects = " ".join(f"../{number}.o" for number in range(len(units)))
        linker = CXX if any(unit[2] for unit in units) else CC
        steps.build.append(f"{linker} {objects} {steps.words(commands.link(recipe))} -o ../program")
    steps.files |= {
        source: glue([kernel], as_reference=context.job.as_reference),
        "harness.c": HARNESS,
        "inputs.bin": with_calls(context.session, plan, [call_of(plan, case)]).inputs_file,
        **{f"inputs/{name.replace('/', '_')}.npy": npy for name, (_, npy) in plan.inputs(case).items()},
    }
    steps.run = f"XRUN_TEXT=1 {RUN} ../program ../../inputs.bin {'0' * 16} 0 0+1"


def _includes(plan: KernelPlan, kernel: str) -> bytes:
    return "".join(f'#include "{header.strip("<>")}"\n' for header in plan.kernels[kernel].recipe.headers).encode()


def _preprocess(
    commands: Commands, root: PurePosixPath, unit: str | bytes, flags: Iterable[str], cxx: bool
) -> str | None:
    """What the compiler prints for a file or a text; None if it refuses."""
    context = commands.context
    builder = context.setup.builder
    if isinstance(unit, bytes):
        builder.put(builder.work, {(name := context.session.unique("unit") + (".cpp" if cxx else ".c")): unit})
        unit = str(builder.work / name)
    env = {**context.setup.toolchain.env, **context.job.cell.env(context.suite)}
    done = builder.run(Command([*commands.compiler(cxx=cxx), *flags, unit], root, env, context.suite.build_timeout))
    return done.stdout.text if done.ending.ok else None


def _glue_is_cxx(commands: Commands, kernel: Kernel, root: PurePosixPath) -> bool:
    """As in the run: C, unless the description says otherwise or only C++ builds."""
    if kernel.recipe.language or not commands.context.setup.toolchain.cxx:
        return kernel.recipe.language == "c++"
    built = build_programs(
        commands, [Group((replace(kernel, recipe=replace(kernel.recipe, language="c")),), False)], root
    )
    if not isinstance(built[kernel.name], XrunError):
        return False
    return not isinstance(build_programs(commands, [Group((kernel,), True)], root)[kernel.name], XrunError)


def _take_needed(
    steps: Steps, commands: Commands, root: PurePosixPath, units: list[tuple[str | bytes, tuple[str, ...], bool]]
) -> None:
    """Only the files that the compiler reads, since a bundle is for strangers."""
    tree = steps.context.job.plan.tree
    for unit, flags, cxx in units:
        rule = _preprocess(commands, root, unit, (*flags, "-MM", "-MG", "-MT", "x"), cxx) or ""
        listed = [word.replace("\\ ", " ") for word in re.findall(r"(?:\\ |\S)+", rule.replace("\\\n", " "))[1:]]
        for name in (*listed, *([unit] if isinstance(unit, str) else [])):
            relative = PurePosixPath(posixpath.relpath(root / name, root))
            if relative.parts[0] != ".." and (tree.root / relative).is_file():
                steps.files[f"source/{relative}"] = tree.root / relative
