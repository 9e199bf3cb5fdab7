"""The families of C compilers that xrun knows, as rows of one table that says what each can do."""

import re
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Family:
    name: str
    title: str
    lto_plugin: str = "liblto_plugin.so"
    """What `ar` needs for the objects of link-time optimisation."""
    own_tools: str = ""
    """The prefix of its own `ar` and `ranlib`, which need no plugin."""
    wrapper_flags: tuple[str, ...] = ()
    """They change no code, and suit a compiler that is traced and gets every flag in every call."""
    all_errors: tuple[str, ...] = ()
    shared_sanitizers: tuple[str, ...] = ()
    """They make a shared library bring its sanitizer's library, which is otherwise left to the program."""
    counts_lines: bool = False
    """Whether its programs can count their lines on every target."""
    loads_plugins: bool = False
    has_fortran: bool = False
    lists_passes: bool = False
    compares_files: bool = False
    """Whether link-time optimisation warns of declarations that differ from file to file."""
    starts_with_last_argument: bool = False
    """Whether it evaluates a call's arguments from right to left on x86."""
    always_optimises: bool = False
    """Whether it fuses operations and folds constants even at -O0."""


# GCC would check each folder on the way to a header, which triples the cost of tracing it.
GCC = Family(name="gcc", title="GCC", wrapper_flags=("-fno-canonical-system-headers",), counts_lines=True,
             loads_plugins=True, has_fortran=True, lists_passes=True, compares_files=True,
             starts_with_last_argument=True)  # fmt: skip
CLANG = Family(name="clang", title="clang", lto_plugin="../lib/LLVMgold.so", own_tools="llvm-",
               wrapper_flags=("-Qunused-arguments",), all_errors=("-ferror-limit=0",),
               shared_sanitizers=("-shared-libsan",), always_optimises=True)  # fmt: skip
UNKNOWN = Family(name="gcc", title="the compiler")
"""Any other compiler is assumed to take GCC's most common options."""
DEFAULT = GCC


def family_of(text: str) -> Family:
    """The family of a compiler, from its command or from the first line of its `--version`."""
    return CLANG if "clang" in text else GCC if re.search(r"(?i)gcc|^cc\b", text) else UNKNOWN


def other_than(family: Family) -> Family:
    return GCC if family is CLANG else CLANG


def packaged(name: str) -> tuple[Family, str] | None:
    """Split a name that xrun can find a compiler for, such as gcc-12, into its family and "-12"."""
    found = re.fullmatch(r"(gcc|clang)(-\d+)?", name)
    return (family_of(found[1]), found[2] or "") if found else None


def filling_flags(version: str, filling: str) -> list[str]:
    """The flags with which local variables start as "zero" or as a "pattern"."""
    unlock = "-enable-trivial-auto-var-init-zero-knowing-it-will-be-removed-from-clang"
    is_locked = re.search(r"clang version (8|9|1[0-5])\.", version)
    return [f"-ftrivial-auto-var-init={filling}", *([unlock] if is_locked else [])]
