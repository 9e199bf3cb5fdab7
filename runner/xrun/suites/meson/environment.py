"""The variables that `meson test` gives a test."""

import re
import shlex

OPERATIONS = ("set", "unset", "append", "prepend")
_INHERITED = "\0"
"""A placeholder for the value that a variable has on the machine that runs the test."""
_HALT = "halt_on_error=1:print_summary=1"
"""Meson also sets abort_on_error. That only makes the failure a crash, and xrun calls a sanitizer's report `failed`."""
_SANITIZER_DEFAULTS = {
    **dict.fromkeys(("ASAN_OPTIONS", "TSAN_OPTIONS"), _HALT),
    **dict.fromkeys(("MSAN_OPTIONS", "UBSAN_OPTIONS"), f"{_HALT}:print_stacktrace=1"),
}


def variables_for(changes: list[list[str]], wrapper: list[str]) -> tuple[list[str], list[str]]:
    """Return ENVIRONMENT_MODIFICATION entries for the fixed values, and shell lines for those that build on others."""
    fixed, lines = [], []
    if_unset, if_set = _values(changes, None), _values(changes, _INHERITED)
    # A sanitizer takes the last value of each option. The cell's options overrule Meson's, and the test's overrule all.
    for name, default in _SANITIZER_DEFAULTS.items():
        if_set.pop(name, None)
        if own := if_unset.get(name):
            lines.append(f'export {name}="${{{name}:+${name}:}}"{shlex.quote(own)}')
        else:
            lines.append(f'export {name}="{default}${{{name}:+:${name}}}"')
    for name, value in if_set.items():
        plain = if_unset[name]
        if value is None or plain is None:
            fixed.append(f"{name}=unset:")
        elif value == plain or not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
            fixed.append(f"{name}=set:{plain}")
        else:
            word, other = f'"${name}"'.join(map(shlex.quote, value.split(_INHERITED))), shlex.quote(plain)
            lines.append(f'if [ "${{{name}+set}}" ]; then export {name}={word}; else export {name}={other}; fi')
    # Meson draws this number at random, but all cells must get the same.
    lines.append('export MALLOC_PERTURB_="${MALLOC_PERTURB_:-165}"')
    if wrapper and "valgrind" in wrapper[0]:
        lines.append('export VALGRIND_OPTS="${VALGRIND_OPTS:---error-exitcode=1}"')
    return fixed, lines


def _values(changes: list[list[str]], inherited: str | None) -> dict[str, str | None]:
    """The variables that are changed, supposing that each starts as `inherited`. None means unset."""
    values: dict[str, str | None] = {}
    for operation, name, value, separator in (change for change in changes if change[0] in OPERATIONS):
        old = values.get(name, inherited)
        if operation == "unset":
            values[name] = None
        elif operation == "set" or old is None:
            values[name] = value
        else:
            values[name] = separator.join((old, value) if operation == "append" else (value, old))
    return values
