"""What a target's tools are called, which Debian packages have them, and what they are on a given machine."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from posixpath import dirname, normpath

from xrun.cache import key
from xrun.errors import Unavailable
from xrun.machines.base import Command, Machine
from xrun.matrix.cells import Cell
from xrun.matrix.target_keys import Target
from xrun.platforms.arch import ARCHS, Arch
from xrun.platforms.compilers import CLANG, GCC, UNKNOWN, Family, family_of, packaged
from xrun.platforms.languages import CXX, FORTRAN, C, Language
from xrun.platforms.loader import Loader
from xrun.session import Session
from xrun.toolchains.linking import Linking, linking_of

PACKAGE_OF = {"ninja": "ninja-build", "ctest": "cmake", "autoreconf": "autoconf", "libtoolize": "libtool"}
PACKAGE_OF |= {"glslangValidator": "glslang-tools", "readelf": "binutils"}
PACKAGE_OF |= dict.fromkeys(("spirv-as", "spirv-dis", "spirv-opt", "spirv-val"), "spirv-tools")
_PREFIXED = re.compile(r"([^-].*-)(gcc|cc|clang)(-\d+)?")
_OWN_LIBRARIES = ("libstdc++.so.6", "libgcc_s.so.1", "libgfortran.so.5", "libgomp.so.1")


@dataclass(frozen=True, kw_only=True)
class PackagedFile:
    """A file that is not a program, such as a driver. Where it is not installed, it comes from Debian's package."""

    package: str
    name: str
    """Its path from a folder of libraries, or from an installation's prefix if it is `for_building`."""
    for_building: bool = False
    """Whether the machine that builds needs it, rather than the machine that runs."""
    alone: bool = True
    """Whether it works without the packages that its own depends on."""


@dataclass(frozen=True, kw_only=True)
class Needs:
    """What a suite needs beside a C compiler and an emulator."""

    languages: tuple[Language, ...] = ()
    programs: tuple[str, ...] = ()
    build_packages: tuple[str, ...] = ()
    packages: tuple[str, ...] = ()
    files: tuple[PackagedFile, ...] = ()
    """An image has these. Elsewhere, `packaged.provide` fetches them."""
    python: str = ""
    """The version of Python that `packages` must have. It chooses their release."""
    runs_while_building: bool = False
    runs_packages: bool = False
    """Whether the programs of `packages` run too, so that another host needs more of them than their libraries."""


@dataclass(frozen=True, kw_only=True)
class Compilers:
    """The commands that a target asks for, on a machine of a given architecture."""

    commands: Mapping[Language, tuple[str, ...]] = field(hash=False)
    cross: bool
    triple: str
    prefix: str
    """The prefix of `ar` and the other binutils, such as `aarch64-linux-gnu-`."""
    packages: tuple[str, ...]
    """The Debian packages that provide the compilers. There are none if the user gave a command of their own."""
    version: str = ""
    """Such as "-15", if the target names a version of a packaged compiler."""

    @property
    def name(self) -> str:
        return self.commands[C][0]


def compilers_for(target: Target, builder: Arch | None, languages: Collection[Language] = ()) -> Compilers:
    """The compiler commands for a target. `builder` is the architecture of the machine that compiles.

    The packages always cover C and C++. They cover Fortran only if it is among `languages`.
    """
    arch = ARCHS[target.arch]
    cross = arch is not builder
    prefix = f"{arch.triplet}-" if cross else ""
    suffix = f"-{arch.triplet.replace('_', '-')}" if cross else ""
    first, *rest = target.compiler
    family, version = packaged(first) or (None, "")
    packages: tuple[str, ...] = ()
    if family is GCC:
        first, packages = prefix + first, (f"g++{version}{suffix}",)
    elif family:
        packages = (first, f"g++{suffix}")  # clang uses GCC's linker and libraries
        if target.tools_from and not cross:  # the sanitizers' libraries, which the user cannot add to such a tree
            packages += (f"libclang-rt{version}-dev",)
    cc = (first, *rest)
    is_clang = any(family_of(PurePosixPath(word).name) is CLANG for word in cc)
    options = (f"--target={arch.triplet}",) if cross and is_clang and not any("-target" in word for word in cc) else ()
    commands = {C: cc + options}
    if (cxx := target.cxx or _matching_driver(cc, CXX)) != cc:
        commands[CXX] = cxx + options
    # Clang has no Fortran compiler in Debian 12, so its cells use GCC's.
    if (fortran := target.fc or ((f"{prefix}gfortran",) if is_clang else _matching_driver(cc, FORTRAN))) != cc:
        commands[FORTRAN] = fortran
    if family and FORTRAN in languages and not target.fc:
        packages += (f"gfortran{'' if is_clang else version}{suffix}",)
    named = (found[1] for word in target.compiler if (found := _PREFIXED.fullmatch(word)))
    prefix = next(named, prefix)
    return Compilers(
        commands=commands, cross=cross, prefix=prefix, packages=packages, version=version, triple=arch.triplet
    )


def _matching_driver(cc: tuple[str, ...], language: Language) -> tuple[str, ...]:
    """Turn the command of a C compiler into that of the matching compiler for another language: gcc-12 gives g++-12."""
    name = re.compile(r"(gcc|clang|\bcc)(?=(-[\d.]+)?$)")
    return tuple(name.sub(lambda found: language.drivers[C.drivers.index(found[1])], word) for word in cc)


def have_same_cpu(triple: str, other: str) -> bool:
    """Only the first part of the triples is compared, since compilers disagree about the vendor that follows it."""
    return triple.partition("-")[0] == other.partition("-")[0]


def qemu_names(arch: Arch) -> tuple[str, str]:
    return f"qemu-{arch.qemu}-static", f"qemu-{arch.qemu}"


def find_programs(machine: Machine, names: Sequence[str], env: Mapping[str, str] | None = None) -> dict[str, str]:
    """Map each name to the program's path on the machine. Programs that are not found are left out."""
    script = 'for name; do path=$(command -v "$name") && [ -x "$path" ] && printf %s "$path"; echo; done'
    paths = machine.run_script(script, *names, env=env).split("\n")
    return {name: path for name, path in zip(names, paths, strict=False) if path}


def first_line(machine: Machine, argv: Sequence[str], env: Mapping[str, str]) -> str:
    """The first line that a command prints, or "" if the command fails."""
    done = machine.run(Command(argv, env=env, timeout=30, slots=0))
    return done.stdout.text.strip().partition("\n")[0] if done.ending.ok else ""


@dataclass(frozen=True, kw_only=True)
class Toolchain:
    commands: Mapping[Language, tuple[str, ...]] = field(hash=False)
    """The compiler of each language that the machine has one for."""
    prefix: str
    version: str
    family: Family
    identity: str
    """A digest that changes with the compiler, so that files built by another compiler are never reused."""
    runtime: str
    """The root in which QEMU finds the target's loader and libraries. It is empty if the machine's own are used."""
    origin: str
    env: Mapping[str, str] = field(default_factory=dict, hash=False)
    loader: Loader | None = None
    """What starts its programs with its own C library, if they are for this machine's CPU but of another release."""
    release: str | None = None
    """The Debian release that it comes from, unless it is the machine's own."""
    libc: str = ""
    """Its C library with the version, if the probe cannot tell."""
    linking: Linking | None = None
    """It is found out at once only for a compiler that is the user's own command."""
    own_folders: tuple[str, ...] = ()
    """The folders of its shared libraries, such as the C++ library, where no loader would look for them."""

    @property
    def cc(self) -> tuple[str, ...]:
        return self.commands[C]

    @property
    def stamps(self) -> bool:
        """Whether linked files can get a build ID of xrun's choice. A compiler of no known family may reject that."""
        return self.family is not UNKNOWN

    @property
    def traces_links(self) -> bool:
        return not self.linking or self.linking.traces

    @property
    def build_env(self) -> dict[str, str]:
        """ccache is turned off, since it can miss a new header, and would hide from the trace what a step has read."""
        return {**self.env, "CCACHE_DISABLE": "1"}

    def driver(self, language: Language) -> str:
        """The usual name of its compiler for a language. Build systems tell the family by it."""
        return language.drivers[C.drivers.index(self.family.name)]

    def ask(self, machine: Machine, option: str) -> str:
        return first_line(machine, [*self.cc, option], self.env)


def toolchain_on(session: Session, machine: Machine, wanted: Compilers, origin: str, cell: Cell) -> Toolchain | None:
    """`inspect` a machine's own compiler with the variables of the cell's target, once for all cells that agree."""
    arguments = (machine, wanted, origin, cell.target.sysroot)
    return session.once_for((*arguments, *cell.tool_env.items()), inspect, *arguments, cell.tool_env)


def inspect(
    machine: Machine, wanted: Compilers, origin: str, sysroot: Path | None, env: Mapping[str, str] | None = None
) -> Toolchain | None:
    """Describe the wanted toolchain as it is on a machine, or return None if its compiler or C library is missing."""
    env = env or {}
    found = find_programs(machine, [command[0] for command in wanted.commands.values()], env)
    options = (f"--sysroot={sysroot}",) if sysroot else ()
    commands = {
        language: (found[name], *rest, *options) for language, (name, *rest) in wanted.commands.items() if name in found
    }
    if not (cc := commands.get(C)):
        return None
    startup = first_line(machine, [*cc, "-print-file-name=crt1.o"], env)
    if wanted.packages and not startup.startswith("/"):
        return None
    if not (version := first_line(machine, [*cc, "--version"], env)):
        why = machine.run(Command([*cc, "--version"], env=env, timeout=30, slots=0)).error_summary
        raise Unavailable(f"the compiler {cc[0]} on {machine.name} does not answer to --version: {why}")
    # Debian keeps a cross compiler's libraries in /usr/TRIPLET/lib, and a sysroot keeps them in /usr/lib or /lib.
    runtime = re.sub(r"(/usr)?/lib(64)?(/[^/]*-linux-[^/]*)?/crt1\.o$", "", normpath(startup))
    programs = machine.fingerprints(word for command in commands.values() for word in command if word.startswith("/"))
    toolchain = Toolchain(
        commands=commands,
        prefix=wanted.prefix,
        version=version,
        family=family_of(version),
        identity=key(*commands.values(), version, sorted(programs.items())),
        runtime=runtime if wanted.cross and runtime.startswith("/") else "",
        origin=origin,
        env=env,
    )
    return toolchain if wanted.packages else _as_it_works(machine, wanted, toolchain)


def _as_it_works(machine: Machine, wanted: Compilers, toolchain: Toolchain) -> Toolchain:
    """Correct what was guessed from the name of a user's own compiler, by asking the compiler."""
    env, commands = toolchain.env, toolchain.commands
    if wanted.cross and toolchain.family is CLANG and not any("-target" in word for word in toolchain.cc):
        triple = toolchain.ask(machine, "-dumpmachine")
        if not have_same_cpu(triple, wanted.triple):
            commands = {name: (*words, f"--target={wanted.triple}") for name, words in commands.items()}
    # Behind a launcher such as ccache, the first word exists even if the compiler does not.
    commands = {
        name: words for name, words in commands.items() if name == C or first_line(machine, [*words, "--version"], env)
    }
    prefixes = (wanted.prefix, f"{wanted.triple}-" if wanted.cross else "")
    prefix = next((name[:-2] for name in find_programs(machine, [f"{each}ar" for each in prefixes], env)), "")
    linking = linking_of(machine, commands[C], toolchain.build_env)
    runtime = (linking.root or toolchain.runtime) if wanted.cross else ""
    paths = (normpath(toolchain.ask(machine, f"-print-file-name={name}")) for name in _OWN_LIBRARIES)
    usual = (f"{runtime}/lib/", f"{runtime}/lib64/", f"{runtime}/usr/lib/", f"{runtime}/usr/lib64/")
    folders = dict.fromkeys(dirname(path) for path in paths if path.startswith("/") and not path.startswith(usual))
    toolchain = replace(toolchain, commands=commands, identity=key(toolchain.identity, *commands.values()))
    return replace(toolchain, prefix=prefix, runtime=runtime, linking=linking, own_folders=tuple(folders))
