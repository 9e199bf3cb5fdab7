"""Values that `pass_env` takes from the caller's environment, in a form that is safe to show and to store."""

import os
import re
from collections.abc import Mapping
from typing import Self

from xrun.cache import digest

_SHORTEST_HIDDEN = 6
_SHORTEST_HIDDEN_SECRET = 3
_SHORTEST_HIDDEN_LINE = 16
_NUMBER = re.compile(r"[-+]?[\d.]+([eE][-+]?\d+)?")


class Passed(str):
    """A placeholder for a variable's value in an `env` mapping, until a machine starts a command with it.

    As a string, it is the variable's name and a short checksum. So a cache key changes with the value, but the value
    itself cannot get into a message or a file by mistake.
    """

    name: str
    value: str
    secret: bool
    """Whether the variable's name or the form of its value suggests that it is a secret."""

    def __new__(cls, name: str, value: str, secret: bool) -> Self:
        made = super().__new__(cls, f"<{name} of the caller, {digest(os.fsencode(f'{name}={value}'))[:12]}>")
        made.name, made.value, made.secret = name, value, secret
        return made

    def __reduce__(self) -> tuple[type[Self], tuple[str, str, bool]]:
        return type(self), (self.name, self.value, self.secret)

    @property
    def texts_to_mask(self) -> list[str]:
        """The strings that would reveal the value, and so must be masked in anything that is stored.

        Short words and numbers, such as `on` or `4`, are left out, because any output may contain them by chance.
        """
        value = self.value.strip()
        if len(value) < (_SHORTEST_HIDDEN_SECRET if self.secret else _SHORTEST_HIDDEN):
            return []
        if _NUMBER.fullmatch(value) and not (self.secret and len(value) >= _SHORTEST_HIDDEN):
            return []
        # A message may quote just one line of a value that has several, so each long line is masked too.
        lines = [line.strip() for line in value.splitlines()]
        return list(dict.fromkeys([value, *(line for line in lines if len(line) >= _SHORTEST_HIDDEN_LINE)]))


def revealed(env: Mapping[str, str]) -> dict[str, str]:
    """The environment that a process is really given."""
    return {name: value.value if isinstance(value, Passed) else value for name, value in env.items()}
