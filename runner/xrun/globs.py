"""Globs in which only `*` and `?` are special, because case names hold brackets."""

import re
from collections.abc import Iterable
from functools import lru_cache


@lru_cache(maxsize=1024)
def _compiled(glob: str) -> re.Pattern[str]:
    first, *rest = (re.escape(piece).replace(r"\?", ".") for piece in glob.split("*"))
    # Atomic groups commit to the first match of each inner piece, so that many stars cannot make the search
    # exponential.
    inner = "".join(f"(?>.*?{piece})" for piece in rest[:-1])
    return re.compile(first + inner + (f".*{rest[-1]}" if rest else ""), re.DOTALL)


def matches(name: str, globs: Iterable[str]) -> bool:
    return any(_compiled(glob).fullmatch(name) for glob in globs)


def matches_case(case: str, globs: Iterable[str]) -> bool:
    """A kernel's name stands for all of its cases, so `dot` matches `dot[n=17]`."""
    globs = tuple(globs)
    return matches(case, globs) or (case.endswith("]") and case.partition("[")[0] in globs)
