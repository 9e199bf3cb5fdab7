"""How a target's program is started on one machine."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Self

from xrun.platforms.loader import LIBRARY_PATH, PRELOAD


@dataclass(frozen=True)
class Launcher:
    prefix: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    qemu: bool = False
    """Whether QEMU's own options can be added to the prefix."""
    name_option: str = ""
    """The option, if there is one, that can be added to the prefix to give the program its argv[0]."""

    @property
    def is_direct(self) -> bool:
        """Whether the machine starts a program by itself, with no emulator, loader or debugger in front of it."""
        return not self.prefix

    def argv(self, *command: object) -> list[str]:
        return [*self.prefix, *map(str, command)]

    def option(self, name: str) -> str:
        """The value of one of QEMU's options, or "" if it is not given."""
        return dict(pairwise(self.prefix)).get(name, "")

    def with_options(self, *options: str) -> Self:
        """Add options for QEMU. Where one is given twice, QEMU takes the later value."""
        return replace(self, prefix=self.prefix + options)

    def with_cpu(self, model: str) -> Self:
        words = (model if before == "-cpu" else word for before, word in pairwise(("", *self.prefix)))
        return replace(self, prefix=tuple(words))

    def preloading(self, library: object, env: Mapping[str, str]) -> dict[str, str]:
        """The variables to add to `env`, so that the target's programs load a library before all others."""
        if self.qemu:  # the host's own programs, such as a test's shell, could not load it
            return {"QEMU_SET_ENV": f"{PRELOAD}={library}"}
        return {PRELOAD: f"{env.get(PRELOAD, '')} {library}".strip()}

    def shell_words(self) -> list[str]:
        """The prefix for a script. A test may add folders of its own to those in which libraries are looked for."""
        more_folders = f'"${{{LIBRARY_PATH}:+:${LIBRARY_PATH}}}"'
        return [
            shlex.quote(word) + more_folders * (word.startswith(f"{LIBRARY_PATH}=") or before == "--library-path")
            for before, word in pairwise(("", *self.prefix))
        ]
