"""The compiled languages that xrun knows, as rows of one table."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Language:
    name: str
    """The name that `@kernel(language=...)` accepts."""
    suffixes: tuple[str, ...]
    """The suffixes of its source files. A file that xrun generates gets the first one."""
    header_suffixes: tuple[str, ...]
    drivers: tuple[str, str, str]
    """Its compiler's name in GCC, in Clang, and in a toolchain whose C compiler is plain `cc`."""
    compiler_key: str
    """The key of a target that names its compiler."""
    compiler_variable: str
    flags_variable: str
    """In lower case, this is also the matrix key for flags that only this language gets."""
    cmake: str
    meson: str


C = Language(name="c", suffixes=(".c",), header_suffixes=(".h",), drivers=("gcc", "clang", "cc"),
             compiler_key="compiler", compiler_variable="CC", flags_variable="CFLAGS",
             cmake="C", meson="c")  # fmt: skip
CXX = Language(name="c++", suffixes=(".cpp", ".cc", ".cxx", ".c++", ".C"),
               header_suffixes=(".hh", ".hpp", ".hxx", ".h++"), drivers=("g++", "clang++", "c++"), compiler_key="cxx",
               compiler_variable="CXX", flags_variable="CXXFLAGS", cmake="CXX", meson="cpp")  # fmt: skip
_FORTRAN_SUFFIXES = (".f90", ".f95", ".f03", ".f08", ".f", ".for", ".ftn", ".fpp")
FORTRAN = Language(name="fortran", suffixes=(*_FORTRAN_SUFFIXES, *map(str.upper, _FORTRAN_SUFFIXES)),
                   header_suffixes=(), drivers=("gfortran", "gfortran", "gfortran"), compiler_key="fc",
                   compiler_variable="FC", flags_variable="FFLAGS", cmake="Fortran", meson="fortran")  # fmt: skip

LANGUAGES = (C, CXX, FORTRAN)
"""A program in several languages is linked by the compiler of the one that comes last here."""
SOURCE_SUFFIXES = tuple(suffix for language in LANGUAGES for suffix in language.suffixes)
HEADER_SUFFIXES = tuple(suffix for language in LANGUAGES for suffix in language.header_suffixes)


def language_of(path: str) -> Language:
    """Any file of no known language, such as assembly code, goes to the C compiler."""
    return next((each for each in LANGUAGES if path.endswith(each.suffixes + each.header_suffixes)), C)
