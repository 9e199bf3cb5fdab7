"""Values that must not be stored: those that `pass_env` takes from the caller, and secrets under `env`."""

import json
import os
import re
from base64 import b64encode
from collections.abc import Iterable, Mapping
from typing import Any, Self
from urllib.parse import quote

from xrun.cache import digest

_PASSWORD_INSIDE = re.compile(
    r"""://[^/\s:@]*:([^/\s@]+)@"""
    r"""|(?:\bBearer|(?i:authorization): *\w+) +([\w.~+/=-]{8,})"""
    r"""|(?i:password|passwd|\bpwd|passphrase|secret|token|(?:api|access|account|private)_?key)"""
    r"""(?:=["']?|["']\s*:\s*["'])([^\s"';&,$/][^\s"';&,]{5,})"""
)
_SHORTEST_HIDDEN = 6
_SHORTEST_HIDDEN_SECRET = 3
_SHORTEST_HIDDEN_LINE = 16
_SHORTEST_PART = 10
"""How many characters from either end of a value are hidden too, since a message may have been cut off inside it."""
_LONGEST_PART = 300
_NUMBER = re.compile(r"[-+]?[\d.]+([eE][-+]?\d+)?")


def passwords_in(value: str) -> list[str]:
    """The passwords that are part of a longer value: of a URL, a header, a connection string, an option or JSON."""
    found = _PASSWORD_INSIDE.findall(value)
    return [in_url or in_header or named for in_url, in_header, named in found if not _NUMBER.fullmatch(named)]


def _as_shells_quote(value: str) -> list[str]:
    """The ways of `set -x`, `export -p` and `printf %q`."""
    in_single_quotes = [value.replace("'", each) for each in ("'\\''", "'\"'\"'")]
    return [*in_single_quotes, *(re.sub(signs, r"\\\g<0>", value) for signs in (r'["$`\\]', r"[^\w#%+./:=@~-]"))]


class Passed(str):
    """A placeholder for a variable's value in an `env` mapping, until a machine starts a command with it.

    As a string, it is the variable's name and a short checksum. So a cache key changes with the value, but the value
    itself cannot get into a message or a file by mistake.
    """

    name: str
    value: str
    secret: bool
    """Whether the variable's name or the form of its value suggests that it is a secret."""
    in_matrix: bool
    """Whether the matrix file has the value in it."""

    def __new__(cls, name: str, value: str, secret: bool, in_matrix: bool = False) -> Self:
        made = super().__new__(cls, f"<{name} of the caller, {digest(os.fsencode(f'{name}={value}'))[:12]}>")
        made.name, made.value, made.secret, made.in_matrix = name, value, secret, in_matrix
        return made

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.name, self.value, self.secret, self.in_matrix)

    @property
    def is_about_the_machine(self) -> bool:
        """Whether it only names this machine's files, or gives a compiler options that define nothing."""
        words = [word for word in re.split(r"[\s:;]+", self.value) if word]
        paths = [word for word in words if word.startswith("/")]
        options = [word for word in words if re.match(r"-([OILUWfglm]|std=|isystem|pthread|D\w+(=\d{1,4})?$)", word)]
        is_real = bool(options) or any(map(os.path.exists, paths))
        return not self.secret and is_real and len(paths) + len(options) == len(words)

    @property
    def texts_to_mask(self) -> list[str]:
        """The strings that would reveal the value, and so must be masked in anything that is stored.

        Short words and numbers, such as `on` or `4`, are left out, because any output may contain them by chance. So is
        a value that is no secret and that the matrix spells out, such as the name of an architecture.
        """
        value = self.value.strip()
        if len(value) < (_SHORTEST_HIDDEN_SECRET if self.secret else _SHORTEST_HIDDEN):
            return []
        if not self.secret and (self.in_matrix or _NUMBER.fullmatch(value)):
            return []
        if _NUMBER.fullmatch(value) and len(value) < _SHORTEST_HIDDEN:
            return []
        # A message may quote just one line of a value that has several, so each long line is masked too.
        lines = [line.strip() for line in value.splitlines()]
        return list(dict.fromkeys([value, *(line for line in lines if len(line) >= _SHORTEST_HIDDEN_LINE)]))

    @property
    def escaped(self) -> list[str]:
        """The value as Python writes it in a message, or in the id of a test."""
        value = self.value.strip()
        forms = (repr(value)[1:-1], repr(os.fsencode(value))[2:-1], value.encode("unicode_escape").decode())
        return [form for form in dict.fromkeys(forms) if form != value]

    @property
    def other_forms(self) -> list[str]:
        """What else gives the value away: its usual encodings, and any password inside it."""
        if not self.texts_to_mask or self.is_about_the_machine:
            return []
        data = os.fsencode(value := self.value.strip())
        forms = [*passwords_in(value), quote(data, safe=""), json.dumps(value)[1:-1], data.hex()]
        forms += [*self.escaped, *re.findall(r"^[\w.@-]+:([^\s:/]+)$", value)]  # the second is for USER:PASSWORD
        forms += _as_shells_quote(value)
        # Base64 encodes three bytes at a time, and the value may begin at any of them.
        forms += [b64encode(data[skip:][: (len(data) - skip) // 3 * 3]).decode() for skip in range(3)]
        return [form for form in dict.fromkeys(forms) if form != value and len(form) >= _SHORTEST_HIDDEN]


class Hider:
    """Replaces values by the names of their variables. `form` says how a name is written."""

    def __init__(self, passed: Iterable[Passed], form: str = "${{{}}}") -> None:
        self._exact: dict[str, str] = {}
        self._all: dict[str, str] = {}
        self._values: dict[str, str] = {}
        for each in passed:
            label = form.format(each.name)
            self._values[label] = each.value.strip()
            self._exact |= {text: label for text in each.texts_to_mask[:1] if len(text) >= _SHORTEST_HIDDEN}
            for index, text in enumerate(each.escaped if each.value.strip() in self._exact else (), 1):
                self._exact[text] = escaped_label = form.format(f"{each.name}:escaped{index}")
                self._values[escaped_label] = text
            self._all |= dict.fromkeys([*each.texts_to_mask, *each.other_forms], label)
            for text in () if each.is_about_the_machine else each.texts_to_mask[:1]:
                for length in range(_SHORTEST_PART, min(len(text), _LONGEST_PART)):
                    self._all |= dict.fromkeys([text[:length], text[-length:]], label)
        short = {text for text in self._all if len(text) <= _SHORTEST_PART}
        others = {text for text in self._all if short.isdisjoint([text[:_SHORTEST_PART], text[-_SHORTEST_PART:]])}
        self._signs = short | others
        """Each text that is to be hidden contains one of these few, which makes the usual search quick."""

    def __bool__(self) -> bool:
        return bool(self._all)

    def hidden(self, text: str, *, same_length: bool = False) -> str:
        """The text without any form of the values. With `same_length`, asterisks take their place."""
        if not any(sign in text for sign in self._signs):
            return text
        return _replaced(text, {old: "*" * len(os.fsencode(old)) for old in self._all} if same_length else self._all)

    def hidden_in_name(self, name: str) -> str:
        """Replace only whole values, so that `revealed_in_name` can undo it."""
        return _replaced(name, self._exact) if any(text in name for text in self._exact) else name

    def revealed_in_name(self, name: str) -> str:
        return _replaced(name, self._values) if self._values else name


def _replaced(text: str, replacements: Mapping[str, str]) -> str:
    """The longest match wins, since one value may be part of another. A short value must be a word of its own."""
    found = sorted((old for old in replacements if old in text), key=len, reverse=True)
    patterns = (re.escape(old) if len(old) >= _SHORTEST_HIDDEN else rf"(?<!\w){re.escape(old)}(?!\w)" for old in found)
    return re.sub("|".join(patterns), lambda match: replacements[match[0]], text) if found else text


def revealed(env: Mapping[str, str]) -> dict[str, str]:
    """The environment that a process is really given."""
    return {name: value.value if isinstance(value, Passed) else value for name, value in env.items()}
