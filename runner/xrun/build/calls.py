"""Reads which calls a project's build made to the cell's compiler, from the notes that compiler.sh writes."""

from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from posixpath import join, normpath

from xrun.machines.base import Machine
from xrun.platforms.platform import Platform

CALLS = "calls"
"""The name of the folder in a workspace that holds the notes."""
NAMED_INPUTS = Path(__file__).with_name("named_inputs.sh").read_text()


@dataclass
class LinkInput:
    """An object, a shared library or a member of an archive."""

    file: str
    member: str
    is_binary: bool = False
    is_old: bool = False
    """Whether the file existed before the build began, according to its modification time."""
    build_id: str = ""
    comments: list[str] = field(default_factory=list)

    @property
    def is_rust(self) -> bool:
        return self.file.endswith(".rlib") or any(comment.startswith("rustc ") for comment in self.comments)


@dataclass
class CompilerCall:
    """One call of the compiler. The paths in `folder`, `sources` and `output` are absolute."""

    folder: str
    own: list[str] = field(default_factory=list)
    """The arguments that the build chose itself, as opposed to those that it took from $CFLAGS or $LDFLAGS."""
    held: list[str] = field(default_factory=list)
    """The flags in `own` that compiler.sh repeated after the profile's flags, so that they still take effect."""
    ordered: list[str] = field(default_factory=list)
    """The build's arguments together with the cell's, before the profile's flags are repeated at the end."""
    sources: list[str] = field(default_factory=list)
    output: str = ""
    links: str = ""
    """What the call links: `program`, `library` or `object`. It is empty if the call does not link."""
    number: str = ""
    """The last digits of the output's build ID, by which a program is matched to the call that linked it."""
    wanted_static: bool = False
    """Whether the cell asked for a static link, which was not possible because the call names a shared library."""
    without_assertions: list[str] = field(default_factory=list)
    """The output's sources that define NDEBUG although the cell has assertions, named as the compiler got them."""
    inputs: dict[str, LinkInput] = field(default_factory=dict)

    def absolute(self, path: str) -> str:
        return normpath(join(self.folder, path))


def read_calls(machine: Machine, root: PurePosixPath) -> list[CompilerCall]:
    return _parse(machine.run_script('[ ! -d "$1" ] || find "$1" -type f -exec cat {} +', root / CALLS))


def inputs_script(platform: Platform) -> str:
    """The script that describes a link's inputs, apart from the distribution's own."""
    own = " | ".join(f"{folder}*" for folder in platform.system_folders)
    return platform.binaries.inspect_inputs.read_text().replace("@SYSTEM@", own)


def inspect_link(machine: Machine, platform: Platform, cwd: PurePosixPath, trace: list[str]) -> CompilerCall:
    """Describe a link that did not go through compiler.sh, from the lines that the linker printed for --trace."""
    script = """
        notes=$(mktemp) inspect=$1 && shift && printf 'call\\t%s\\n' "$PWD" >"$notes" &&
        printf '%s\\n' "$@" | sh -c "$inspect" sh "$notes" >/dev/null && cat "$notes" && rm "$notes"
    """
    return _parse(machine.run_script(script, inputs_script(platform), *trace, cwd=cwd))[0]


def _parse(notes: str) -> list[CompilerCall]:
    calls: list[CompilerCall] = []
    for line in notes.split("\n"):
        name, *values = line.split("\t")
        if name == "call" and values:
            calls.append(CompilerCall(values[0]))
        elif calls:
            _add(calls[-1], name, values)
    return calls


def _add(call: CompilerCall, name: str, values: list[str]) -> None:
    match name, values:
        case "own" | "held" | "ordered", _:
            setattr(call, name, " ".join(values).split())
        case "sources", _:
            call.sources = [call.absolute(path) for path in values]
        case "output", [path] if path:
            call.output = call.absolute(path)
        case "links", [kind, *number]:
            call.links, call.number = kind, "".join(number)
        case "without-assertions", [source]:
            call.without_assertions.append(source)
        case "not-static", _:
            call.wanted_static = True
        case "input", [shown, file, age]:
            member = shown.removeprefix(file)[1:-1]
            call.inputs.setdefault(shown, LinkInput(call.absolute(file), member, is_old=age == "old"))
        case "binary", [shown] if shown in call.inputs:
            call.inputs[shown].is_binary = True
        case "build-id", [shown, digits] if shown in call.inputs:
            call.inputs[shown].build_id = digits
        case "comment", [shown, text] if shown in call.inputs:
            call.inputs[shown].comments.append(text)
