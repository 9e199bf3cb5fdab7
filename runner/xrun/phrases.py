"""Counts and lists of names, as messages give them."""

import re
from collections.abc import Iterable


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def joined(names: Iterable[str], most: int = 4) -> str:
    """The distinct names as "a, b and c"."""
    unique = list(dict.fromkeys(names))
    if len(unique) > most:
        return f"{', '.join(unique[:most])} and {len(unique) - most} more"
    return " and ".join(filter(None, [", ".join(unique[:-1]), unique[-1]]))


def some_of(names: Iterable[str], most: int = 4) -> str:
    names = list(names)
    if len(names) <= most:
        return ", ".join(names)
    return f"{', '.join(names[: most - 1])} and {len(names) - most + 1:,} more"


def version_of(banner: str) -> str:
    """The first version number in what a program prints for --version, or all of that if it has none."""
    found = re.search(r"\b\d+\.\d+(\.\d+)?", banner)
    return found[0] if found else banner
