"""Reads a shell script, to tell a program that is meant to fail, as in `! ./tool --bad`, from a failure that is hidden.

This is no shell parser. It knows the usual ways to demand a failure, and any doubt leaves the failure a gap.
"""

import re
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cached_property, lru_cache
from operator import eq, gt, ne
from posixpath import basename

_WORD = r"""(?:[^\s;&|()'"]|'[^']*'|"(?:\\.|[^"\\])*"|(?<=[<>])&)+"""
_TOKEN = re.compile(rf"(?s)#[^\n]*|(?P<word>{_WORD})|(?P<end>(?:&&|\|\||[;&|()\n])\s*)")
_REDIRECTION = re.compile(r"""(?:^| )\d?(?:>>|[<>]&?) ?(?:[^\s"]|"[^"]*")+""")
_BEFORE_THE_PROGRAM = re.compile(r"(?:(?:if|then|else|elif|do|while|until|time|command|exec|!|\{|\w+=\S*)(?: |$))*")
_UNKNOWN_TEXT = re.compile(r" ?(?:\$\{[^}]*\}|\$[\w@*]*|`[^`]*`|\*) ?")
_GIVES_UP = re.compile(r"(?:then |\{ )?(?:(?:exit|return) [1-9]|false$|(?:die|fail|fatal)\w*(?: |$))")
_ONLY_PRINTS = re.compile(r"(?:then |\{ )?(?:(?:echo|printf) .*)?|then|\{")
_STATUS_TEST = re.compile(
    r"""(?P<if>if )?(?:test|\[\[?) "?\$\?"? (?P<is>-eq|==?|-ne|!=|-gt) "?(?P<value>\d+)"?(?: \]\]?)?"""
)
_COMPARISONS = {"-eq": eq, "=": eq, "==": eq, "-ne": ne, "!=": ne, "-gt": gt}
_STOPS_AT_FAILURE = re.compile(r"(?m)^set (-\w+ )*(-\w*e|-o errexit)")
_GOES_ON_AGAIN = re.compile(r"\bset [^\n;]*\+(\w*e|o errexit)")
_LOOK_AHEAD = 10
"""How many words may stand before a program, and how many commands between a call and the check of its status."""


@dataclass(frozen=True)
class _Command:
    text: str
    end: str
    """The operator that follows it, such as `&&`. A line break counts as `;`."""

    @property
    def keywords(self) -> list[str]:
        return self.text[: len(self.text) - len(self._call)].split()

    @property
    def is_condition(self) -> bool:
        return not {"if", "elif", "while", "until"}.isdisjoint(self.keywords)

    @property
    def is_tested(self) -> bool:
        return self.is_condition or "!" in self.keywords

    @cached_property
    def _call(self) -> str:
        start = _BEFORE_THE_PROGRAM.match(self.text)
        return self.text[start.end() if start else 0 :]

    @cached_property
    def _globs(self) -> dict[str, str]:
        """The calls that it could make, by their program. The key is empty if a variable names the program."""
        words = re.sub(r"""['"]""", "", _REDIRECTION.sub("", self._call)).split()
        globs: dict[str, str] = {}
        # Any word may be the program, as in `env A=1 ./tool`.
        for index, name in enumerate(map(basename, words[:_LOOK_AHEAD])):
            if not index or "$" not in name:
                glob = _UNKNOWN_TEXT.sub("*", " ".join([name, *words[index + 1 :]])).replace("[", "[[]")
                globs.setdefault("" if "$" in name else name, glob)
        return globs

    def may_start(self, program: str, arguments: str) -> bool:
        """Whether the command could be this call, whatever its variables hold."""
        glob = self._globs.get(program) or self._globs.get("")
        return glob is not None and fnmatchcase(f"{program} {arguments}".strip(), glob)


def is_expected(script: str, program: str, arguments: str, status: int) -> bool:
    """Whether every command of the script that could be this call demands that it ends with such a status."""
    commands = _commands_of(script)
    places = [index for index, each in enumerate(commands) if each.may_start(basename(program), arguments)]
    if _STOPS_AT_FAILURE.search(script) and not _GOES_ON_AGAIN.search(script):
        # The script would have ended if one of its plain commands had been the one to fail.
        places = [index for index in places if commands[index].end != ";" or commands[index].is_tested]
    return bool(places) and all(_demands_failure(commands[index : index + _LOOK_AHEAD], status) for index in places)


@lru_cache(maxsize=16)
def _commands_of(script: str) -> list[_Command]:
    commands: list[_Command] = []
    words: list[str] = []
    for token in _TOKEN.finditer(script.replace("\\\n", " ") + "\n"):
        if token["word"]:
            words.append(token["word"])
        elif token["end"] and words:
            commands.append(_Command(" ".join(words), token["end"].strip() or ";"))
            words = []
    return commands


def _demands_failure(commands: list[_Command], status: int) -> bool:
    """The first of the commands is the call, and the others follow it in the script."""
    call, *rest = commands
    if "!" in call.keywords:  # `if ! ./tool` and `! ./tool && ...` may merely report the failure
        return not call.is_condition and call.end in (";", "||")
    if call.end == "&&" or (call.end == ";" and "if" in call.keywords):
        return _gives_up(rest)
    if call.is_condition or not rest:
        return False
    # The status may go into a variable first.
    if (kept := re.fullmatch(r"(\w+)=\$\?", rest[0].text)) and call.end in (";", "||"):
        rest = [replace(each, text=re.sub(rf"\$\{{?{kept[1]}\b\}}?", "$?", each.text)) for each in rest[1:]]
    elif call.end != ";":
        return False
    if not rest or not (test := _STATUS_TEST.fullmatch(rest[0].text)):
        return False
    holds, holds_for_success = (_COMPARISONS[test["is"]](each, int(test["value"])) for each in (status, 0))
    if test["if"] or rest[0].end == "&&":
        return holds_for_success and not holds and _gives_up(rest[1:])
    return holds and not holds_for_success and rest[0].end in (";", "||")


def _gives_up(commands: list[_Command]) -> bool:
    """Whether these commands fail the script at once. In a block, they may print something first."""
    is_block = bool(commands) and commands[0].text.partition(" ")[0] in ("then", "{")
    first = next((each for each in commands if not (is_block and _ONLY_PRINTS.fullmatch(each.text))), None)
    return bool(first and _GIVES_UP.match(first.text))
