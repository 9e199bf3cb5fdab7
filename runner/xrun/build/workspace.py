"""The folder in which a project's own build system works: a copy of its sources, and tools that obey the cell."""

import os
import re
import shlex
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from xrun.build.flags import Flags, flags_of, library_flags, static_flag
from xrun.machines.base import Content
from xrun.matrix.cells import Cell
from xrun.matrix.model import Suite
from xrun.toolchains.sites import Launcher, Site

WIDEST_BUILD = 16
"""The most slots that one build takes, so that on a large machine several cells build at once."""
REAL_SUFFIX = ".xrun-real"
STAMP = b"xrun-cell-linked"
"""The build ID of each program that the cell's compiler links. It changes no code, and survives `strip`."""
_EMULATOR = Path(__file__).with_name("emulator.sh").read_text()
_COMPILER = Path(__file__).with_name("compiler.sh").read_text()
_SHIPPED_LENGTH = 100
"""The length of a shipped workspace's path, so that the host's path can take its place in programs."""


def padded(site: Site, path: PurePosixPath) -> PurePosixPath:
    return path if site.runner is site.builder else PurePosixPath(str(path).ljust(_SHIPPED_LENGTH, "_"))


def start_line(launcher: Launcher, program: str, name: str = "") -> str:
    """Shell code that starts a target's program. `program` and `name` are shell words."""
    words = [
        shlex.quote(word) + ('"${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"' if word.startswith("LD_LIBRARY_PATH=") else "")
        for word in launcher.prefix
    ]
    words += ["-0", name] if name and launcher.qemu else []
    # The kernel will not run a file that is open for writing, though QEMU will. So a program that starts itself
    # again through /proc/self/exe cannot go on natively.
    held = f" 9>>{program}" if name and launcher.qemu else ""
    return (
        f'[ -z "$XRUN_STARTED" ] || printf "%s\\n" {program} >>"$XRUN_STARTED"\n'
        '[ -z "$LD_DEBUG_OUTPUT" ] || unset LD_DEBUG LD_DEBUG_OUTPUT\n'
        f'exec {" ".join([*words, program])} "$@"{held}\n'
    )


def emulator_script(launcher: Launcher) -> bytes:
    return os.fsencode(_EMULATOR + start_line(launcher, '"$program"'))


def is_probe(text: str) -> bool:
    """Whether a path or a compiler's call belongs to a build system's trials of the compiler."""
    return bool(re.search(r"CMakeScratch|CMakeTmp|cmTC_|CompilerId|meson-private|\bconftest", text))


def has_assertions(flags: tuple[str, ...]) -> bool:
    said = [flag for flag in flags if re.fullmatch(r"-[DU]NDEBUG(=.*)?", flag)]
    return not said or said[-1].startswith("-U")


@dataclass(frozen=True)
class Workspace:
    root: PurePosixPath
    site: Site
    cell: Cell
    suite: Suite

    @property
    def source(self) -> PurePosixPath:
        return self.root / "source"

    @property
    def emulator(self) -> PurePosixPath:
        return self.root / "bin" / "xrun-emulator"

    @property
    def calls(self) -> PurePosixPath:
        """A log of the compiler's calls."""
        return self.root / "calls.log"

    @property
    def flags(self) -> Flags:
        flags = flags_of(self.cell, self.site, self.suite)
        return Flags(flags.c, flags.cxx, (*flags.link, *library_flags(self.suite)))

    @property
    def stamps(self) -> bool:
        """An unknown compiler may not take the option."""
        return bool(re.search(r"(?i)gcc|clang|^cc\b", self.site.toolchain.version))

    def compiler(self, *, cxx: bool) -> str:
        """Build systems look for `gcc` or `clang` in the name."""
        return "xrun-" + [["gcc", "g++"], ["clang", "clang++"]][self.site.toolchain.is_clang][cxx]

    def tools(self) -> dict[str, Content]:
        files: dict[str, Content] = {
            f"bin/{self.compiler(cxx=cxx)}": self._compiler_script(cxx) for cxx in (False, True)
        }
        files["bin/xrun-emulator"] = emulator_script(self.site.build_launcher)
        files["meson-cross.ini"] = os.fsencode(self._meson_cross_file())
        files["static.cmake"] = b"set(CMAKE_FIND_LIBRARY_SUFFIXES .a .so)\n"
        files["toolchain.cmake"] = os.fsencode(self._cmake_toolchain_file())
        return files

    def _compiler_script(self, cxx: bool) -> bytes:
        toolchain, cell, flags = self.site.toolchain, self.cell, self.flags.compile(cxx=cxx)
        real = toolchain.cxx if cxx else toolchain.cc
        if not real:
            return b"#!/bin/sh\necho 'xrun-cannot: error: this target has no C++ compiler' >&2\nexit 1\n"
        last = [flag for flag in flags if flag.startswith("-O")][-1:] + [
            flag for flag in flags if flag.startswith("-f")
        ]
        settings = {
            "log": [str(self.calls)],
            "compiler": [*real, *["-Qunused-arguments"] * toolchain.is_clang],
            "plain": _plain(flags),
            "quoted": [] if _plain(flags) == list(flags) else flags,
            "last": last + ["-UNDEBUG"] * has_assertions(flags),
            "extra": cell.extra_flags,
            "link": self.flags.link,
            "static": static_flag(self.site),
            "stamp": [f"-Wl,--build-id=0x{STAMP.hex()}"] * self.stamps,
        }
        lines = [
            f"xrun_{name}={shlex.quote(words[0] if name == 'log' else shlex.join(words))}"
            for name, words in settings.items()
        ]
        if cell.extra_for is None:
            lines.append("xrun_gets_extra() { true; }")
        else:
            chosen = [f'[ "$1" -ef {shlex.quote(str(self.source / name))} ]' for name in cell.extra_for]
            lines.append(f"xrun_gets_extra() {{ {' || '.join(chosen) or 'false'}; }}")
        return os.fsencode("\n".join(["#!/bin/sh", *lines, _COMPILER]))

    def _meson_cross_file(self) -> str:
        def text(value: object) -> str:
            return "'" + str(value).replace("\\", "\\\\").replace("'", "\\'") + "'"

        arch, prefix = self.cell.arch, self.site.toolchain.prefix
        binaries = {
            "c": self.root / "bin" / self.compiler(cxx=False),
            "cpp": self.root / "bin" / self.compiler(cxx=True),
            "ar": f"{prefix}ar",
            "strip": f"{prefix}strip",
            "pkgconfig": "pkg-config",
            "exe_wrapper": self.emulator,
        }
        machine = {"system": "linux", "cpu_family": arch.meson, "cpu": arch.name, "endian": arch.byte_order}
        lines = ["[binaries]", *(f"{name} = {text(value)}" for name, value in binaries.items())]
        lines += ["[host_machine]", *(f"{name} = {text(value)}" for name, value in machine.items())]
        return "\n".join(
            [*lines, "[properties]", "needs_exe_wrapper = true", "[built-in options]", "buildtype = 'plain'", ""]
        )

    def _cmake_toolchain_file(self) -> str:
        site, toolchain = self.site, self.site.toolchain
        roots = [str(path) for path in (site.libraries and site.libraries.root, self.cell.target.sysroot) if path]
        settings: dict[str, object] = {
            "CMAKE_C_COMPILER": self.root / "bin" / self.compiler(cxx=False),
            "CMAKE_CXX_COMPILER": self.root / "bin" / self.compiler(cxx=True),
            "CMAKE_C_FLAGS_INIT": " ".join(_plain(self.flags.c)),
            "CMAKE_CXX_FLAGS_INIT": " ".join(_plain(self.flags.cxx)),
            "CMAKE_PREFIX_PATH": ";".join(
                [*(f"{root}/usr" for root in roots), toolchain.env.get("XRUN_TOOL_PREFIXES", "")]
            ),
            "_CMAKE_TOOLCHAIN_PREFIX": toolchain.prefix,
        }
        if site.linkage == "static":  # CMake sets the suffixes after it has read this file
            settings["CMAKE_USER_MAKE_RULES_OVERRIDE"] = self.root / "static.cmake"
        if site.build_launcher.prefix:
            settings |= {
                "CMAKE_SYSTEM_NAME": "Linux",
                "CMAKE_SYSTEM_PROCESSOR": self.cell.arch.uname,
                "CMAKE_CROSSCOMPILING_EMULATOR": self.emulator,
                "CMAKE_LIBRARY_ARCHITECTURE": self.cell.arch.multiarch,
            }
        if toolchain.runtime:  # the host's headers and libraries are of no use to another architecture
            settings |= {
                "CMAKE_FIND_ROOT_PATH": ";".join([*roots, toolchain.runtime, str(self.root)]),
                "CMAKE_FIND_ROOT_PATH_MODE_PROGRAM": "NEVER",
                "CMAKE_FIND_ROOT_PATH_MODE_LIBRARY": "ONLY",
                "CMAKE_FIND_ROOT_PATH_MODE_INCLUDE": "ONLY",
            }
        return "".join(f"set({name} [==[{value}]==])\n" for name, value in settings.items() if str(value).strip(";"))

    def environment(self) -> dict[str, str]:
        """For a build. PATH is left to `with_tools_on_path`, as it builds on the machine's own."""
        site, cell, prefix = self.site, self.cell, self.site.toolchain.prefix
        # A project may turn ccache on, which would tell the cells' compilers apart by their size and time alone.
        env = {**site.toolchain.env, **site.build_launcher.env, "CCACHE_COMPILERCHECK": "content"}
        if site.libraries:
            env |= site.libraries.pkg_config
        elif site.toolchain.runtime:
            env["PKG_CONFIG_LIBDIR"] = (
                f"{site.toolchain.runtime}/lib/pkgconfig:/usr/lib/{cell.arch.multiarch}/pkgconfig:/usr/share/pkgconfig"
            )
        return env | self.names() | {"AR": f"{prefix}ar", "RANLIB": f"{prefix}ranlib"} | cell.env(self.suite)

    def names(self) -> dict[str, str]:
        cell = self.cell
        return {
            "XRUN_CELL": cell.name,
            "XRUN_ARCH": cell.arch.name,
            "XRUN_TRIPLET": cell.arch.triplet,
            "XRUN_EMULATOR": str(self.emulator),
        }

    def compiler_environment(self) -> dict[str, str]:
        """Flags that would need quoting cannot pass through both make and the shell; the compiler adds those itself."""
        flags = self.flags
        return {
            "CC": self.compiler(cxx=False),
            "CXX": self.compiler(cxx=True),
            "CFLAGS": " ".join(_plain(flags.c)),
            "CXXFLAGS": " ".join(_plain(flags.cxx)),
            "LDFLAGS": " ".join(_plain(flags.link)),
            "XRUN_MESON_CROSS_FILE": str(self.root / "meson-cross.ini"),
            "XRUN_CMAKE_TOOLCHAIN_FILE": str(self.root / "toolchain.cmake"),
        }

    def with_tools_on_path(self, script: str) -> list[str]:
        return ["sh", "-ec", f"PATH={shlex.quote(str(self.root / 'bin'))}:$PATH\n{script}"]

    def log(self) -> list[str]:
        """The compiler's calls for the project itself, and its remarks on them."""
        lines = os.fsdecode(self.site.builder.read(self.calls) or b"").splitlines()
        return [line for line in lines if not is_probe(line)]

    def notes(self) -> list[str]:
        """Where the build and the cell disagreed."""
        called, flags = {word for line in self.log() for word in line.split()}, self.flags.c + self.flags.cxx
        overruled = called & {"-DNDEBUG"} if has_assertions(flags) else set()
        if any(flag.startswith("-O") for flag in flags):
            overruled |= {flag for flag in called if flag.startswith("-O")} - set(flags)
        notes = [f"the profile overrules the build's own {' '.join(sorted(overruled))}"] if overruled else []
        if "-UNDEBUG" in called and not has_assertions(flags):  # tests that are made of assertions need them
            notes.append("the build keeps assertions on in some files, with -UNDEBUG")
        if "xrun-not-static" in called:
            notes.append("programs that use a shared library are linked dynamically")
        return notes

    def hint(self, log: str) -> str:
        """For a failed build that may not be the code's fault."""
        if self.site.build_launcher.prefix and (found := re.search(r"(?m)^.*Exec format error.*$", log)):
            return (
                f"the build starts a program that it made for {self.cell.arch.name} ({found[0].strip()[:200]}). "
                "Start it through $XRUN_EMULATOR; in CMake, name its target as the COMMAND."
            )
        return ""

    def tidy(self, text: str) -> str:
        """Paths as the user knows them."""
        return text.replace(f"{self.source}/", "").replace(str(self.source), ".").replace(f"{self.root}/", "")


def _plain(flags: tuple[str, ...]) -> list[str]:
    """The flags that mean the same with and without a shell. An option goes with the word that it takes."""
    unsafe = {index for index, flag in enumerate(flags) if shlex.quote(flag) != flag}
    unsafe |= {index - 1 for index in unsafe if not flags[index].startswith("-")}
    return [flag for index, flag in enumerate(flags) if index not in unsafe]
