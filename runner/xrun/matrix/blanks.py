"""Finds the keys of rules that were left blank.

A blank key counts as absent, so the rule matches more than its author may have intended.
"""

from collections.abc import Iterator
from typing import Any

from xrun.matrix.document import Document, Where
from xrun.matrix.fields import listed

_SELECTOR_KEYS = ("target", "profile")


def blank_keys(document: Document, suites: dict[str, Any]) -> tuple[str, ...]:
    """A sentence for each blank key in `known`, `exclude` and `overrides`. `suites` is that section, as a mapping."""
    return tuple(
        f"`{place[-1]}` is blank on line {document.line(place)}, in an entry of `{section}`"
        for section, where, rule in _all_rules(document, suites)
        for place in _blanks(where, rule)
    )


def _all_rules(document: Document, suites: dict[str, Any]) -> Iterator[tuple[str, Where, dict[str, Any]]]:
    """Each rule with its section and location. Of an override, only the keys that select cells are included."""
    for section in ("known", "exclude"):
        for where, rule in _rules((section,), document.data.get(section)):
            yield section, where, rule
    for name, suite in suites.items():
        for where, rule in _rules(("suites", name, "overrides"), (suite or {}).get("overrides")):
            yield "overrides", where, {key: value for key, value in rule.items() if key in _SELECTOR_KEYS}


def _rules(where: Where, value: Any) -> Iterator[tuple[Where, dict[str, Any]]]:
    """The rules in a section, which may be a list of them or a single one, each with its location."""
    for index, rule in enumerate(listed(value)):
        if isinstance(rule, dict):
            yield (*where, index) if isinstance(value, list) else where, rule


def _blanks(where: Where, mapping: dict[str, Any]) -> Iterator[Where]:
    for key, value in mapping.items():
        if not (value.strip() if isinstance(value, str) else value):
            yield (*where, key)
        elif isinstance(value, dict):
            yield from _blanks((*where, key), value)
