"""The log of the commands that xrun starts, which `xrun -v` prints.

Each record is one whole command that can be pasted into a POSIX shell, or a `#` comment about something that has no
such form. Records go to the logger `xrun.commands` at level DEBUG. The value of a `pass_env` variable never gets into a
record: it is written as "$NAME", which the user's shell expands again.
"""

import logging
import re
import shlex
from collections.abc import Mapping, Sequence

from xrun.passed import Passed

logger = logging.getLogger("xrun.commands")

_variable_of: dict[str, str] = {}
"""Maps each text that must not be logged to the name of the `pass_env` variable that it comes from.

It lasts from one command to the next, because a value can come back as plain text in a later command. For example,
CMake may copy it into the arguments of a test, which then runs on another machine.
"""

# A sed program that puts its input in single quotes, for a shell to read back.
_SED_QUOTE = r'''sed "s/'/'\\\\''/g; 1s/^/'/; \$s/\$/'/"'''


def is_enabled() -> bool:
    return logger.isEnabledFor(logging.DEBUG)


def log_command(argv: Sequence[str], cwd: object = None, env: Mapping[str, str] | None = None) -> None:
    """Log a process that xrun starts here without a `Machine`. `env` has only the variables that are added."""
    if is_enabled():
        logger.debug(f"({shell_line(argv, cwd, env or {})} </dev/null)")


def log_comment(text: str) -> None:
    """Log something that is not a command to paste, such as a file transfer."""
    if is_enabled():
        masked = "".join(f"${_variable_of[part]}" if part in _variable_of else part for part in _split(text))
        logger.debug("# " + "\n# ".join(masked.splitlines()))


def shell_line(argv: Sequence[str], cwd: object, env: Mapping[str, str], start: str = "") -> str:
    """Shell code of the form `cd DIR && START NAME=value program arguments`."""
    words = " ".join([start, *assignments(env), *map(quote, argv)]).lstrip()
    return f"cd {quote(str(cwd))} && {words}" if cwd else words


def assignments(env: Mapping[str, str]) -> list[str]:
    """A `NAME=value` word for each variable. Call it before `quote`, which hides the values that it has seen here."""
    for passed in [value for value in env.values() if isinstance(value, Passed)]:
        for text in passed.texts_to_mask:
            _variable_of.setdefault(text, passed.name)
            # This is how the text looks inside a script in which `shlex.quote` has already quoted it.
            _variable_of.setdefault(text.replace("'", "'\"'\"'"), passed.name)
    return [f"{name}={quote(value)}" for name, value in env.items()]


def quote(word: str) -> str:
    """Like `shlex.quote`, but with "$NAME" in place of a `pass_env` value."""
    if isinstance(word, Passed):
        return f'"${word.name}"'
    parts = (f'"${_variable_of[part]}"' if part in _variable_of else shlex.quote(part) for part in _split(word) if part)
    return "".join(parts) or "''"


def quote_for_ssh(line: str, env: Mapping[str, str]) -> str:
    """Quote a `shell_line` as the command argument of `ssh`.

    The host does not have the `pass_env` variables that the line refers to. So the user's shell puts an assignment in
    front of the line for each of them, and quotes the value for the host's shell.
    """
    names = {value.name for value in env.values() if isinstance(value, Passed)} | set(_variable_of.values())
    used = sorted(name for name in names if f'"${name}"' in line)
    return "".join(f'''"{name}=$(printf '%s\\n' "${name}" | {_SED_QUOTE}); "''' for name in used) + shlex.quote(line)


def _split(text: str) -> list[str]:
    """Split the text so that each value to hide is a part of its own. Longer values win, as one may contain another."""
    hidden = sorted(_variable_of, key=len, reverse=True)
    return re.split(f"({'|'.join(map(re.escape, hidden))})", text) if hidden else [text]
