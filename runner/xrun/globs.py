"""Globs in which only `*` and `?` are special, because case names hold brackets."""

import re
from collections.abc import Iterable
from functools import lru_cache

EXACTLY = "="
"""Put before a case's name, this means that one case: `*` and `?` are not special, and no sub-test is included."""


@lru_cache(maxsize=1024)
def _compiled(glob: str) -> re.Pattern[str]:
    first, *rest = (re.escape(piece).replace(r"\?", ".") for piece in glob.split("*"))
    # Atomic groups commit to the first match of each inner piece, so that many stars cannot make the search
    # exponential.
    inner = "".join(f"(?>.*?{piece})" for piece in rest[:-1])
    return re.compile(first + inner + (f".*{rest[-1]}" if rest else ""), re.DOTALL)


def matches(name: str, globs: Iterable[str]) -> bool:
    return any(_compiled(glob).fullmatch(name) for glob in globs)


def matches_case(case: str, globs: Iterable[str], parent: str = "") -> bool:
    """A kernel's name stands for all of its cases, so `dot` matches `dot[n=17]`.

    In the same way, a test's name stands for all of its sub-tests. For a sub-test, `parent` is that name. A pytest id
    such as `FOLDER/FILE::CLASS::NAME[1]` also answers to a glob for `NAME`, and to any run of its parts written out.
    """
    globs = tuple(globs)
    if EXACTLY + case in globs:
        return True
    if not (globs := tuple(glob for glob in globs if not glob.startswith(EXACTLY))):
        return False
    if parent and matches(parent, globs):
        return True
    if ".py::" in case:
        path, bracket, parameters = case.partition("[")
        file, *inner = path.split("::")
        if matches(inner[-1], globs) or matches(inner[-1] + bracket + parameters, globs):
            return True
        if not _short_names(file, tuple(inner), bracket + parameters).isdisjoint(globs):
            return True
    return matches(case, globs) or (case.endswith("]") and case.partition("[")[0] in globs)


def _short_names(file: str, inner: tuple[str, ...], parameters: str) -> set[str]:
    names = set()
    for parts in ((file, *inner), (file.rpartition("/")[2], *inner)):
        for start in range(len(parts)):
            names |= {"::".join(parts[start:end]) for end in range(start + 1, len(parts) + 1)}
            names.add("::".join(parts[start:]) + parameters)
    return names


def is_part_of(case: str, whole: str) -> bool:
    """Whether a name is that of a sub-test of `whole`, or of a test in the Python file `whole`."""
    return case.startswith((f"{whole}/", f"{whole}::"))


def may_match_inside(test: str, glob: str) -> bool:
    """Whether a glob can match some name of the form `TEST/SUBTEST`."""
    if glob.startswith(EXACTLY):
        return glob.startswith(f"{EXACTLY}{test}/")
    # Only a glob with a star can match the start of the name with anything but as many characters of its own.
    ends = range(1, len(glob) + 1) if "*" in glob else [len(test) + 1]
    return any(_compiled(glob[:end]).fullmatch(f"{test}/") for end in ends)
