"""The shell commands that build and run one case without xrun, as a plan writes them for `xrun repro`.

They start in a folder that holds `source`, and work in a copy of it, in $WORK/source. The tools are shell variables,
so that the same commands serve on this machine and in a bundle.
"""

import math
import re
import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Generic

from xrun.machines.base import Command, Content
from xrun.passed import Passed
from xrun.platforms.languages import Language
from xrun.record.model import Element, OutputResult
from xrun.suites.base import JobContext, S

RUN = "$RUN"
"""Stands unquoted in front of a target's program, for the emulator with its options."""


def compiler(language: Language) -> str:
    """Stands unquoted in a command, for the compiler with its options."""
    return f"$TARGET_{language.compiler_variable}"


def flat_index(index: Sequence[int], shape: Sequence[int]) -> int:
    return sum(at * math.prod(shape[axis + 1 :]) for axis, at in enumerate(index))


@dataclass(frozen=True)
class Setting:
    """The values of a shell variable that stands for a file or a folder of the machine."""

    usual: str
    actual: str
    """What the run used, on the machine that builds."""


@dataclass
class ReproScript(Generic[S]):
    context: JobContext[S]
    case: str
    started: list[Command]
    """The commands that xrun has just started for this case, those of its fixtures first."""
    programs: tuple[str, ...]
    """The build tools that the commands need."""
    build: list[str] = field(default_factory=list)
    run: str = ""
    """Its stdout goes to $WORK/stdout, and the files that it writes belong in $WORK/out."""
    files: dict[str, Content] = field(default_factory=dict)
    roots: dict[str, str] = field(default_factory=dict)
    """Folders of this machine, and the variables that stand for them in the commands."""
    settings: dict[str, Setting] = field(default_factory=dict)
    tool_packages: list[str] = field(default_factory=list)
    """Debian's packages that the commands need beside the compilers and `programs`."""
    fillings: list[str] = field(default_factory=list)
    """The commands that put the real tools and folders into the scripts in $WORK/bin."""
    packages: tuple[str, ...] = ()
    """Debian's packages for the target that a bundle unpacks by itself, since they cannot be installed on a host."""
    print_bits: Callable[[OutputResult, Element], str] | None = None
    """Gives a command that prints the bits of one element, for outputs that are neither stdout nor files."""
    ignores_text: bool = False
    """Whether parts of stdout were left out of the comparison."""
    left_out: dict[str, str] = field(default_factory=dict)
    """The project's files that are not among `files`, each with the reason."""
    needed: list[str] = field(default_factory=list)
    """Those of them that the build or the case was seen to read."""

    @property
    def passed(self) -> dict[str, Passed]:
        """The secrets and the variables of `pass_env`. The commands take them from their own environment."""
        env = self.context.job.cell.env(self.context.suite)
        return {name: value for name, value in env.items() if isinstance(value, Passed)}

    def words(self, words: Iterable[object]) -> str:
        """Quote words for the shell, with the variables of `roots` in place of their folders."""
        return " ".join(self._word(str(word)) for word in words)

    def _word(self, word: str) -> str:
        pieces = re.split(f"({'|'.join(map(re.escape, self.roots))})", word) if self.roots else [word]
        quoted = (f'"${self.roots[each]}"' if each in self.roots else shlex.quote(each) for each in pieces if each)
        return "".join(quoted) or "''"

    def export(self, env: Mapping[str, str]) -> None:
        if settings := [f"{name}={self._word(value)}" for name, value in env.items() if name not in self.passed]:
            self.build.append(f"export {' '.join(settings)}")
