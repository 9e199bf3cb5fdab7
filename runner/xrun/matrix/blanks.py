"""Keys of a rule that were left blank. They count as absent, and an absent key makes a rule wider than it looks."""

from collections.abc import Iterator
from typing import Any

from xrun.matrix.document import Document, Where
from xrun.matrix.fields import listed

_PICKING_KEYS = ("target", "profile")


def blank_keys(document: Document, suites: dict[str, Any]) -> tuple[str, ...]:
    """A sentence for each, in `known`, `exclude` and `overrides`. `suites` is that section, as a mapping."""
    found = []
    for section in ("known", "exclude"):
        for where, rule in _rules((section,), document.data.get(section)):
            found += [(place, section) for place in _blanks(where, rule)]
    for name, suite in suites.items():
        for where, rule in _rules(("suites", name, "overrides"), (suite or {}).get("overrides")):
            picking = {key: value for key, value in rule.items() if key in _PICKING_KEYS}
            found += [(place, "overrides") for place in _blanks(where, picking)]
    return tuple(
        f"`{place[-1]}` is blank on line {document.line(place)}, in an entry of `{section}`" for place, section in found
    )


def _rules(where: Where, value: Any) -> Iterator[tuple[Where, dict[str, Any]]]:
    for index, rule in enumerate(listed(value)):
        if isinstance(rule, dict):
            yield (*where, index) if isinstance(value, list) else where, rule


def _blanks(where: Where, mapping: dict[str, Any]) -> Iterator[Where]:
    for key, value in mapping.items():
        if not (value.strip() if isinstance(value, str) else value):
            yield (*where, key)
        elif isinstance(value, dict):
            yield from _blanks((*where, key), value)
