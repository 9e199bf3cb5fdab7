"""Reports where a project's build and the cell ask for different flags, which side won, and what is left untested."""

import re
from collections.abc import Iterable, Iterator, Sequence

from xrun.build.calls import CompilerCall
from xrun.build.workspace import BuildWorkspace, deciding_flags, has_assertions
from xrun.machines.base import Command, Machine
from xrun.phrases import some_of
from xrun.platforms.languages import LANGUAGES, C
from xrun.suites.base import JobContext
from xrun.toolchains.tools import Toolchain
from xrun.warning_kinds import WarningKind

_FAST_MATH = re.compile(
    r"-f(unsafe-math-optimizations|(associative|reciprocal)-math|finite-math-only|no-(signed-zeros|math-errno))"
)
_CHOOSES_CPU = re.compile(r"-m(?!tune=|llvm).+")
_NAMES_A_CPU = re.compile(r"__(?!riscv|loongarch)[a-z0-9_]+")
"""Matches macros such as `__haswell__`. They are left out of comparisons, since a better CPU does not define them."""


def report_disagreements(context: JobContext, workspace: BuildWorkspace, calls: list[CompilerCall]) -> None:
    """Add notes and warnings about conflicting flags. This runs after a failed build too, which they may explain."""
    flags = workspace.flags.of_any_language
    compiles = [call for call in calls if call.sources]
    last = {_setting(flag): flag for each in reversed(LANGUAGES) for flag in deciding_flags(workspace.flags[each])}
    overruled = {word for call in calls for word in call.own if word not in call.held and _is_overruled(word, last)}
    linking = {_setting(flag): flag for flag in workspace.flags.link if _CHOOSES_CPU.fullmatch(flag)}
    overruled |= {word for call in compiles if call.links for word in call.own if _is_overruled(word, linking)}
    if overruled:
        context.notes.append(f"the profile overrules the build's own {' '.join(sorted(overruled))}")
    if not has_assertions(flags) and any("-UNDEBUG" in call.own for call in calls):
        context.notes.append("the build keeps assertions on in some files, with -UNDEBUG")
    report_lost_assertions(context, (workspace.tidy(source) for call in calls for source in call.without_assertions))
    if any(call.wanted_static for call in calls):
        context.notes.append("programs that use a shared library are linked dynamically")
    for word in sorted({word for call in compiles for word in call.held}):
        holders = [call for call in compiles if word in call.held]
        context.notes.append(f"the build's own {word} holds for {_files(workspace, holders)}")
        if len(holders) == len(compiles) and (undone := _undone_by(word, flags)):
            message = f"the build undoes the profile's {undone} in every file, with {word}"
            context.warn(WarningKind.OVERRULED_FLAG, message, "Turn that off in the build, or `exclude` the profile.")
    has_rust = any(each.is_rust for call in calls for each in call.inputs.values())
    if has_rust and (lost := [flag for flag in flags if flag.startswith(("-f", "-m"))]):
        message = f"the project's Rust code is built without {some_of(dict.fromkeys(lost))}"
        context.warn(WarningKind.OVERRULED_FLAG, message, "rustc gets only the level of optimisation and assertions.")
    for message, about in _undone_cpu_flags(context, workspace, compiles):
        remedy = "Make the build leave the choice of CPU to $CFLAGS, or pass it the same one."
        context.warn(WarningKind.OTHER_MARCH, message, remedy, about)


def report_lost_assertions(context: JobContext, files: Iterable[str]) -> None:
    if sources := sorted(set(files)):
        message = f"the project defines NDEBUG itself, so assertions are off in {some_of(sources, 3)}"
        context.warn(WarningKind.OVERRULED_FLAG, message, "Turn on the project's own switch for debug builds.", sources)


def _files(workspace: BuildWorkspace, calls: list[CompilerCall]) -> str:
    return some_of(sorted({workspace.tidy(path) for call in calls for path in call.sources}), 3)


def _setting(flag: str) -> str:
    """Return the setting that a flag controls. Two different flags with the same setting contradict each other.

    Sanitizers add up, so each one is a setting of its own.
    """
    if flag.startswith("-O"):
        return "-O"
    if re.fullmatch(r"-[DU]NDEBUG(=.*)?", flag):
        return "NDEBUG"
    name = re.sub(r"^(-[fm])(no-)?(un(?=signed-char))?", r"\1", flag)
    return name if name.startswith("-fsanitize=") else name.partition("=")[0]


def _is_overruled(word: str, last: dict[str, str]) -> bool:
    """Whether a flag of the build's loses to the cell's flags. `last` has the deciding flag for each setting."""
    if _FAST_MATH.fullmatch(word) and last.get("-ffast-math") == "-fno-fast-math":
        return True
    return last.get(_setting(word), word) != word


def _undone_by(word: str, flags: Sequence[str]) -> str:
    """Return the cell's flag that the build's flag `word` cancels, if there is one."""
    if word.startswith("-fno-sanitize="):
        off = set(word.partition("=")[2].split(","))
        sanitizers = (flag for flag in flags if flag.startswith("-fsanitize="))
        return next((flag for flag in sanitizers if "all" in off or flag.partition("=")[2].split(",")[0] in off), "")
    return next((flag for flag in flags if flag != word and _setting(flag) == _setting(word)), "")


def _undone_cpu_flags(
    context: JobContext, workspace: BuildWorkspace, compiles: list[CompilerCall]
) -> Iterator[tuple[str, list[str]]]:
    """Describe where the build's own -m flags take away something that the target's flags ask for, and name the files.

    The compiler's predefined macros show what each set of flags enables. So a build may ask for more than the target
    does, as long as some of its files are still built for the target's CPU.
    """
    ours = tuple(filter(_CHOOSES_CPU.fullmatch, workspace.flags[C]))
    by_flags: dict[tuple[str, ...], list[CompilerCall]] = {}
    for call in compiles if ours else ():
        if any(_CHOOSES_CPU.fullmatch(word) and word not in ours for word in call.own):
            by_flags.setdefault(tuple(filter(_CHOOSES_CPU.fullmatch, call.ordered)), []).append(call)
    for theirs, calls in by_flags.items():
        machine, toolchain = context.setup.builder, context.setup.toolchain
        plain, wanted, got = (context.session.once(_macros, machine, toolchain, flags) for flags in ((), ours, theirs))
        if not (plain and wanted and got):
            continue
        chosen = {name for name in plain.keys() | wanted.keys() if plain.get(name) != wanted.get(name)}
        lost = sorted(name for name in chosen if _is_undone(plain.get(name), wanted.get(name), got.get(name)))
        if not lost and len(calls) == len(compiles) and any(flag.startswith(("-march=", "-mcpu=")) for flag in ours):
            # No file at all is built for the target's CPU, so even a macro that the build gains counts.
            lost = sorted(name for name in got if got[name] != wanted.get(name))
        if lost:
            own = " ".join(word for word in dict.fromkeys(theirs) if word not in ours)
            message = (
                f"the build's own {own} undoes the target's {' '.join(ours)} for {_files(workspace, calls)}, "
                f"which changes {some_of(lost, 3)}"
            )
            yield message, sorted({f"{own} for {workspace.tidy(path)}" for call in calls for path in call.sources})


def _is_undone(plain: str | None, wanted: str | None, got: str | None) -> bool:
    """Whether the build's flags reset, remove or lower a macro.

    The arguments are the macro's values with no flags, with the target's flags and with the build's.
    """
    if got == wanted:
        return False
    is_level = wanted and got and wanted.isdigit() and got.isdigit()
    return got in (plain, None) or bool(is_level and int(got or 0) < int(wanted or 0))


def _macros(machine: Machine, toolchain: Toolchain, flags: tuple[str, ...]) -> dict[str, str]:
    argv = [*toolchain.cc, *flags, "-dM", "-E", "-x", "c", "/dev/null"]
    defined = re.findall(r"(?m)^#define (\w+) (.*)", machine.run(Command(argv, env=toolchain.env)).stdout.text)
    return {name: value for name, value in defined if not _NAMES_A_CPU.fullmatch(name)}
