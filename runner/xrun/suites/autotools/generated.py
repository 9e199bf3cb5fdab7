"""Whether a project's `configure` and Makefile.in files must be made again, and the command that does so."""

import math
import re
import shlex
from collections.abc import Collection, Mapping
from pathlib import Path
from posixpath import basename

_READ_BY_AUTOTOOLS = re.compile(r"\.(ac|am|m4)$|(^|/)(configure\.in|Makefile\.inc|[^/]*\.mk)$")
_INCLUDED = re.compile(r"(?m)^include\s+(\S+)|\bm4_s?include\(\[?([^])\s]+)")


def sources_among(files: Mapping[str, Path]) -> set[str]:
    """The files from which the generated ones may be made. An included file is recognised by its last name alone."""
    sources: set[str] = set()
    found = set(filter(_READ_BY_AUTOTOOLS.search, files))
    while found:
        sources |= found
        texts = (files[name].read_text(errors="replace") for name in found)
        included = {basename(match[1] or match[2]) for text in texts for match in _INCLUDED.finditer(text)}
        found = {name for name in files.keys() - sources if basename(name) in included}
    return sources


def is_shipped(files: Collection[str]) -> bool:
    """Whether the project has all that it takes to run `configure`. The names start at the project's folder."""
    # A folder that the project does not build has no Makefile.in, so only the top one must be there.
    return "configure" in files and ("Makefile.am" not in files or "Makefile.in" in files)


def is_current(files: Mapping[str, Path], tracked: Collection[str]) -> bool:
    """Whether the shipped files are known to follow from their sources. `tracked` has the names that git tracks."""
    if not is_shipped(files):
        return False
    if files.keys().isdisjoint(["configure.ac", "configure.in"]):
        return True
    modified = {name: path.stat().st_mtime_ns for name, path in files.items()}

    def newest(suffix: str) -> float:
        return max((time for name, time in modified.items() if name.endswith(suffix)), default=math.inf)

    last_configure = newest("configure")
    last_makefile = newest("Makefile.in") if "Makefile.am" in modified else math.inf

    def is_behind(source: str) -> bool:
        if source.endswith("Makefile.am"):
            made, otherwise = f"{source[:-3]}.in", last_makefile
        elif source.endswith(("configure.ac", "configure.in")):
            made, otherwise = source[:-3], math.inf
        else:  # any `configure` or Makefile may include one of these
            made, otherwise = "", last_configure if source.endswith((".m4", ".ac")) else last_makefile
        # A checkout gives its files their time stamps in any order, so those of a tracked file prove nothing.
        return made in tracked or modified[source] > modified.get(made, otherwise)

    return not any(map(is_behind, sources_among(files)))


def default_bootstrap(files: Collection[str]) -> str:
    """`autoreconf -fi` would put Automake's test drivers in place of the project's copies, which may be changed."""
    drivers = [shlex.quote(name) for name in files if basename(name) in ("test-driver", "tap-driver.sh")]
    saved, restored = (f"cp {name} {name}.own" for name in drivers), (f"mv {name}.own {name}" for name in drivers)
    return "\n".join([*saved, "autoreconf -fi", *restored])
