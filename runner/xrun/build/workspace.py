"""The folder in which a project's own build runs: a copy of its sources, and wrappers for the cell's tools."""

import os
import re
import shlex
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from xrun.build.calls import NAMED_INPUTS, CompilerCall, inputs_script, read_calls
from xrun.build.flags import Flags, flags_of, library_flags, static_flag
from xrun.machines.processes import MARK_VARIABLE
from xrun.matrix.cells import Cell
from xrun.matrix.model import Suite
from xrun.platforms.languages import CXX, FORTRAN, LANGUAGES, SOURCE_SUFFIXES, C, Language
from xrun.platforms.launcher import Launcher
from xrun.platforms.loader import BEFORE_A_PROGRAM, PRELOAD
from xrun.toolchains.linking import TRACE
from xrun.toolchains.rust import Rust, cargo_variables
from xrun.toolchains.setup import CellSetup

MAX_BUILD_SLOTS = 16
"""The most slots that one build takes, so that on a large machine several cells build at once."""
REAL_SUFFIX = ".xrun-real"
STAMP = b"xrun-cell-linked"
"""The start of the build ID of everything that the cell's compiler links. It changes no code, and survives `strip`."""
ASSERT_H = Path(__file__).with_name("assert.h").read_bytes()
_EMULATOR = Path(__file__).with_name("emulator.sh").read_text()
_SOURCE_PATTERNS = " | ".join(f"*{suffix}" for suffix in SOURCE_SUFFIXES)
_COMPILER = Path(__file__).with_name("compiler.sh").read_text().replace("@SOURCES@", _SOURCE_PATTERNS)
_SUPERVISOR = "bin/xrun-supervise"
_LOG_FINDER = "bin/xrun-find-logs"
_IS_CHOSEN = (
    '[ $# = 1 ] && set -- "$(realpath "$1")" && [ -f "$xrun_root/chosen/${1#"$(realpath "$xrun_root/source")/"}" ]'
)
"""A shell test for whether a source file gets an experiment's flags.

It does if the folder `chosen` has a file of the same name. The trace records that lookup, so choosing other sources
rebuilds only the files whose answer changes.
"""
_RELAXES_MATH = re.compile(
    r"-Ofast|-f(fast-math|unsafe-math-optimizations|(associative|reciprocal)-math|finite-math-only|cx-limited-range"
    r"|approx-func|fp-contract=(fast|on)|fp-model=fast|no-(signed-zeros|(trapping|rounding)-math|math-errno|honor-.*))"
)
_LACKS_RUST = r"(?im)^.*(can't find Rust compiler|\b(cargo|rustc)\b.*(not found|no such file|not installed)).*"
_SHIPPED_LENGTH = 100
"""The length to which a workspace's path is padded if its programs will run on another host.

That leaves room to overwrite the path inside the programs with the path on that host.
"""


def padded(setup: CellSetup, path: PurePosixPath) -> PurePosixPath:
    """The path to use for a workspace. It is padded with underscores if the programs will run on another machine."""
    return path if setup.runner is setup.builder else PurePosixPath(str(path).ljust(_SHIPPED_LENGTH, "_"))


def start_line(launcher: Launcher, root: PurePosixPath, program: str, name: str = "") -> str:
    """Shell code that starts a target's program. `program` and `name` are shell words, and `root` is the workspace."""
    words = launcher.shell_words()
    words += [launcher.name_option, name] if name and launcher.name_option else []
    # A program that starts itself again through /proc/self/exe must not continue natively. Holding its file open for
    # writing prevents that, because the kernel refuses to run such a file, while QEMU does not.
    hold_open = f" 9>>{program}" if name and launcher.qemu else ""
    command = f'{" ".join([*words, program])} "$@"{hold_open}'
    native_name = name if name and launcher.is_direct else '""'
    finder = shlex.quote(str(root / _LOG_FINDER))
    lines = [
        f'[ -n "$XRUN_STARTED${MARK_VARIABLE}" ] || [ ! -f {finder} ] || . {finder}',
        f'[ -z "$XRUN_STARTED" ] || printf "%s\\n" {program} >>"$XRUN_STARTED"',
        *BEFORE_A_PROGRAM,
        f'[ -n "$XRUN_ENDINGS"{native_name} ] || exec {command}',
        'xrun_shell=/bin/sh; [ ! -x /bin/bash ] || xrun_shell="/bin/bash -p"',
        f'exec $xrun_shell {shlex.quote(str(root / _SUPERVISOR))} {native_name} {program} "$*" {command}',
    ]
    return "\n".join([*lines, ""])


def emulator_script(launcher: Launcher, root: PurePosixPath) -> bytes:
    return os.fsencode(_EMULATOR + start_line(launcher, root, '"$program"'))


def has_assertions(flags: tuple[str, ...]) -> bool:
    ndebug_flags = [flag for flag in flags if re.fullmatch(r"-[DU]NDEBUG(=.*)?", flag)]
    return not ndebug_flags or ndebug_flags[-1].startswith("-U")


def deciding_flags(flags: tuple[str, ...]) -> list[str]:
    """The flags of a cell that are placed after the build's own flags, so that they override them."""
    level = [flag for flag in flags if flag.startswith("-O")][-1:]
    deciding = level + [flag for flag in flags if flag.startswith("-f")]
    return [*deciding, "-UNDEBUG"] if has_assertions(flags) else deciding


@dataclass(frozen=True)
class BuildWorkspace:
    root: PurePosixPath
    setup: CellSetup
    cell: Cell
    suite: Suite
    names_its_cell: bool = True
    """Whether the build is given $XRUN_CELL. A build that several cells share is not."""
    rust: Rust | None = None
    """The user's Rust, if the project has Rust code."""

    @property
    def languages(self) -> list[Language]:
        """The languages that get a wrapper. Projects test for Fortran, so it gets one only if there is a compiler."""
        return [each for each in LANGUAGES if each != FORTRAN or each in self.setup.toolchain.commands]

    @property
    def source(self) -> PurePosixPath:
        return self.root / "source"

    @property
    def emulator(self) -> PurePosixPath:
        return self.root / "bin" / "xrun-emulator"

    @property
    def flags(self) -> Flags:
        flags = flags_of(self.cell, self.setup, self.suite)
        return replace(flags, link=flags.link + library_flags(self.suite))

    def compiler(self, language: Language) -> PurePosixPath:
        """The path of the cell's compiler wrapper."""
        return self.root / "bin" / f"xrun-{self.setup.toolchain.driver(language)}"

    def tools(self) -> dict[str, bytes]:
        """The files that go beside the sources. A bundle gets the same ones; see `suites/project/reproducing.py`."""
        files = {f"bin/{self.compiler(each).name}": self._compiler_script(each) for each in self.languages}
        files |= {f"bin/xrun-lto-{tool}": self._lto_script(tool) for tool in ("ar", "ranlib")}
        files |= {f"chosen/{name}": b"" for name in self.cell.extra_for or ()}
        files["bin/xrun-inputs"] = inputs_script(self.cell.platform).encode()
        files["own-headers/assert.h"] = ASSERT_H
        files[_SUPERVISOR] = Path(__file__).with_name("supervise.sh").read_bytes()
        files["bin/xrun-named-inputs"] = NAMED_INPUTS.encode()
        files["bin/xrun-wrap"] = Path(__file__).with_name("wrap.sh").read_bytes()
        files[_LOG_FINDER] = Path(__file__).with_name("find_logs.sh").read_bytes()
        files["bin/xrun-emulator"] = emulator_script(self.setup.build_launcher, self.root)
        files["meson-cross.ini"] = os.fsencode(self._meson_file(cross=True))
        files["meson-native.ini"] = os.fsencode(self._meson_file(cross=False))
        files["static.cmake"] = b"set(CMAKE_FIND_LIBRARY_SUFFIXES .a .so)\n"
        files["toolchain.cmake"] = os.fsencode(self._cmake_toolchain_file())
        return files | (self.rust.wrappers(self.cell.platform, self._rust_options()) if self.rust else {})

    def _rust_options(self) -> list[str]:
        """What rustc can follow of the cell's flags."""
        level = next((flag[2:] for flag in deciding_flags(self.flags[C]) if flag.startswith("-O")), "0")
        return [
            f"opt-level={ {'': '1', 'g': '1', 'fast': '3'}.get(level, level) }",
            f"debug-assertions={'on' if has_assertions(self.flags[C]) else 'off'}",
            f"target-feature={'+' if self.setup.linkage == 'static' else '-'}crt-static",
            "strip=none",
        ]

    def _compiler_script(self, language: Language) -> bytes:
        toolchain, cell, flags = self.setup.toolchain, self.cell, self.flags[language]
        if not (real := toolchain.commands.get(language)):
            complaint = f"xrun-cannot: error: this target has no {language.name.title()} compiler"
            return f"#!/bin/sh\necho '{complaint}' >&2\nexit 1\n".encode()
        own_options = [] if language == FORTRAN else [*toolchain.family.wrapper_flags]
        # With -fno-ident, an object that does carry a compiler's name is known to come from another compiler.
        if toolchain.stamps:
            own_options.append("-fno-ident")
        words = {
            "compiler": [*real, *own_options],
            "plain": _shell_safe(flags),
            "quoted": [] if _shell_safe(flags) == list(flags) else flags,
            "last": deciding_flags(flags),
            "extra": cell.extra_flags,
            "link": self.flags.link,
            "static": static_flag(self.setup),
        }
        settings = {name: shlex.join(value) for name, value in words.items()} | {
            "root": str(self.root),
            "stamp": STAMP.hex() if toolchain.stamps else "",
            "trace": TRACE if toolchain.traces_links else "",
            "relaxes_math": "yes" if any(map(_RELAXES_MATH.fullmatch, flags)) else "",
        }
        lines = [_assignment(name, value) for name, value in settings.items()]
        test = "true" if cell.extra_for is None else _IS_CHOSEN
        return os.fsencode("\n".join(["#!/bin/sh", *lines, f"xrun_gets_extra() {{ {test}; }}", _COMPILER]))

    def _lto_script(self, tool: str) -> bytes:
        """A script for `ar` or `ranlib` that can read the objects of link-time optimisation, through a plugin."""
        toolchain = self.setup.toolchain
        lines = ["#!/bin/sh", _assignment("compiler", shlex.join(toolchain.cc))]
        if own_tools := toolchain.family.own_tools:
            lines += [
                f'own=$(eval "$xrun_compiler -print-prog-name={own_tools}{tool}")',
                '[ ! -x "$own" ] || exec "$own" "$@"',
            ]
        lines += [
            f'plugin=$(eval "$xrun_compiler -print-file-name={toolchain.family.lto_plugin}")',
            '[ ! -f "$plugin" ] || set -- --plugin "$plugin" "$@"',
            f'exec {shlex.quote(toolchain.prefix + tool)} "$@"',
        ]
        return os.fsencode("\n".join([*lines, ""]))

    def _meson_file(self, *, cross: bool) -> str:
        def text(value: object) -> str:
            return "'" + str(value).replace("\\", "\\\\").replace("'", "\\'") + "'"

        arch, prefix = self.cell.arch, self.setup.toolchain.prefix
        binaries = {
            **{language.meson: self.compiler(language) for language in self.languages},
            "ar": f"{prefix}ar",
            "strip": f"{prefix}strip",
            # Meson renamed this key in version 1.3.
            "pkgconfig": "pkg-config",
            "pkg-config": "pkg-config",
            "cmake": "cmake",
            **({"rust": self.root / "bin/rustc"} if self.rust else {}),
        }
        lines = ["[binaries]", *(f"{name} = {text(value)}" for name, value in binaries.items())]
        if cross:
            machine = {
                "system": self.cell.platform.system.name.lower(),
                "cpu_family": arch.meson,
                "cpu": arch.name,
                "endian": arch.byte_order,
            }
            lines += [f"exe_wrapper = {text(self.emulator)}", "[host_machine]"]
            lines += [f"{name} = {text(value)}" for name, value in machine.items()]
            lines += ["[properties]", "needs_exe_wrapper = true"]
        lines += ["[built-in options]", "buildtype = 'plain'"]
        if self.setup.libraries:
            lines.append(f"cmake_prefix_path = [{text(self.setup.libraries.root / 'usr')}]")
        # Meson asks CMake for a dependency that pkg-config does not know.
        lines += ["[cmake]", *(f"{name} = {text(value)}" for name, value in self._cmake_search().items())]
        return "\n".join(lines) + "\n"

    @property
    def _roots(self) -> list[str]:
        """The trees that have the suite's `packages` and the target's `sysroot`."""
        paths = (self.setup.libraries and self.setup.libraries.root, self.cell.target.sysroot)
        return [str(path) for path in paths if path]

    def _cmake_search(self) -> dict[str, str]:
        """The settings that hide the host's headers and libraries from CMake, where the cell cannot use those."""
        if not (runtime := self.setup.toolchain.runtime):
            return {}
        return {
            "CMAKE_FIND_ROOT_PATH": ";".join([*self._roots, runtime, str(self.root)]),
            "CMAKE_FIND_ROOT_PATH_MODE_PROGRAM": "NEVER",
            "CMAKE_FIND_ROOT_PATH_MODE_LIBRARY": "ONLY",
            "CMAKE_FIND_ROOT_PATH_MODE_INCLUDE": "ONLY",
        }

    def _cmake_toolchain_file(self) -> str:
        setup, toolchain = self.setup, self.setup.toolchain
        prefixes = [*(f"{root}/usr" for root in self._roots), toolchain.env.get("XRUN_TOOL_PREFIXES", "")]
        settings: dict[str, object] = {
            **{f"CMAKE_{each.cmake}_COMPILER": self.compiler(each) for each in self.languages},
            **{f"CMAKE_{each.cmake}_COMPILER_AR": self.root / "bin/xrun-lto-ar" for each in self.languages},
            **{f"CMAKE_{each.cmake}_COMPILER_RANLIB": self.root / "bin/xrun-lto-ranlib" for each in self.languages},
            **{f"CMAKE_{each.cmake}_FLAGS_INIT": " ".join(_shell_safe(self.flags[each])) for each in LANGUAGES},
            "CMAKE_PREFIX_PATH": ";".join(prefixes),
            "_CMAKE_TOOLCHAIN_PREFIX": toolchain.prefix,
        }
        # CMake sets the library suffixes after it has read this file, so they have to be overridden in a later one.
        if setup.linkage == "static":
            settings["CMAKE_USER_MAKE_RULES_OVERRIDE"] = self.root / "static.cmake"
        if not setup.build_launcher.is_direct:
            settings |= {
                "CMAKE_SYSTEM_NAME": self.cell.platform.system.name,
                "CMAKE_SYSTEM_PROCESSOR": self.cell.arch.uname,
                "CMAKE_CROSSCOMPILING_EMULATOR": self.emulator,
            }
        if toolchain.runtime or not setup.build_launcher.is_direct:
            settings["CMAKE_LIBRARY_ARCHITECTURE"] = self.cell.arch.multiarch
        settings |= self._cmake_search()
        return "".join(f"set({name} [==[{value}]==])\n" for name, value in settings.items() if str(value).strip(";"))

    def environment(self) -> dict[str, str]:
        """The variables for a build. PATH is left to `with_tools_on_path`, because it extends the machine's own."""
        setup, cell, prefix = self.setup, self.cell, self.setup.toolchain.prefix
        env = {**setup.toolchain.build_env, **setup.build_launcher.env}
        if setup.libraries:
            env |= setup.libraries.pkg_config
        elif setup.toolchain.runtime and (setup.toolchain.release or setup.toolchain.libc):
            # This machine's libraries are of another release, or for another C library.
            env["PKG_CONFIG_LIBDIR"] = f"{setup.toolchain.runtime}/lib/pkgconfig"
        elif setup.toolchain.runtime:
            env["PKG_CONFIG_LIBDIR"] = (
                f"{setup.toolchain.runtime}/lib/pkgconfig:/usr/lib/{cell.arch.multiarch}/pkgconfig:/usr/share/pkgconfig"
            )
        if self.rust and self.rust.path:  # CMake and Meson look for cargo there
            env["PATH"] = f"{self.root}/bin:{self.rust.path}"
        env |= {name: value for name, value in self.names().items() if self.names_its_cell or name != "XRUN_CELL"}
        env |= {"AR": f"{prefix}ar", "RANLIB": f"{prefix}ranlib"} | cell.env(self.suite)
        return env | ({PRELOAD: f"{setup.starter} {env.get(PRELOAD, '')}".strip()} if setup.starter else {})

    def nested_environment(self) -> dict[str, str]:
        """The variables with which a project inside the project, or inside a test, gets the cell's compilers too."""
        compilers = {each.compiler_variable: str(self.compiler(each)) for each in self.languages}
        return compilers | {"CMAKE_TOOLCHAIN_FILE": str(self.root / "toolchain.cmake")}

    def names(self) -> dict[str, str]:
        """The variables that tell a project's scripts which cell they run in."""
        cell, compilers = self.cell, (self.compiler(C), self.compiler(CXX))
        return {
            **(cargo_variables(cell.platform, self.root / "bin", *compilers) if self.rust else {}),
            "XRUN_CELL": cell.name,
            "XRUN_ARCH": cell.arch.name,
            "XRUN_TRIPLET": cell.platform.triple,
            "XRUN_EMULATOR": str(self.emulator),
            **({"XRUN_PACKAGES": str(self.setup.libraries.root)} if self.setup.libraries else {}),
        }

    def compiler_environment(self) -> dict[str, str]:
        """The variables, such as CC and CFLAGS, that point a build at the cell's compiler.

        Flags that need quoting are left out, because they cannot pass through both make and the shell. The compiler
        wrapper adds those itself.
        """
        # Autoconf has a second pair of names for Fortran.
        fortran = {"F77": self.compiler(FORTRAN).name, "FCFLAGS": " ".join(_shell_safe(self.flags[FORTRAN]))}
        return {
            **(fortran if FORTRAN in self.languages else {}),
            **{each.compiler_variable: self.compiler(each).name for each in self.languages},
            **{each.flags_variable: " ".join(_shell_safe(self.flags[each])) for each in self.languages},
            # A `configure` script that is given no --host takes it from here, and would otherwise assume this machine.
            **({"host_alias": self.cell.platform.triple} if self.setup.toolchain.prefix else {}),
            "LDFLAGS": " ".join(_shell_safe(self.flags.link)),
            "XRUN_MESON_CROSS_FILE": str(self.root / "meson-cross.ini"),
            "XRUN_CMAKE_TOOLCHAIN_FILE": str(self.root / "toolchain.cmake"),
        }

    def with_packages_folder(self, words: Iterable[str]) -> list[str]:
        """Put the folder of the suite's `packages` in place of $XRUN_PACKAGES, in words that no shell will read."""
        folder = self.setup.libraries and str(self.setup.libraries.root)
        return [
            re.sub(r"\$(XRUN_PACKAGES\b|\{XRUN_PACKAGES\})", lambda found: folder or found[0], word) for word in words
        ]

    def with_tools_on_path(self, script: str) -> list[str]:
        return ["sh", "-ec", f"PATH={shlex.quote(str(self.root / 'bin'))}:$PATH\n{script}"]

    def calls(self) -> list[CompilerCall]:
        return read_calls(self.setup.builder, self.root)

    def hint(self, log: str) -> str:
        """Advice for a build that failed because it started a program for the target directly, or "" for other logs."""
        if found := re.search(r"xrun-cannot: (Rust lacks [^\n\\]*)", log):
            return found[1]
        if not self.rust and (found := re.search(_LACKS_RUST, log)):
            return f"the build needs Rust ({found[0].strip()[:200]}), and cargo is neither on PATH nor in ~/.cargo/bin"
        if not self.setup.build_launcher.is_direct and (found := re.search(r"(?m)^.*Exec format error.*$", log)):
            return (
                f"the build starts a program for {self.cell.arch.name} where xrun cannot step in, as from another such "
                f"program or from a static tool ({found[0].strip()[:200]}). Start it through $XRUN_EMULATOR."
            )
        return ""

    def tidy(self, text: str) -> str:
        """Remove the workspace's folder from the paths in a text, so that they read as in the user's project."""
        return text.replace(f"{self.source}/", "").replace(str(self.source), ".").replace(f"{self.root}/", "")


def _assignment(name: str, value: str) -> str:
    """The value is always in quotes, since a bundle may put several words in the place of one."""
    escaped = value.replace("'", "'\\''")
    return f"xrun_{name}='{escaped}'"


def _shell_safe(flags: tuple[str, ...]) -> list[str]:
    """The flags that need no shell quoting. If an option's separate argument needs it, the option is left out too."""
    unsafe = {index for index, flag in enumerate(flags) if shlex.quote(flag) != flag}
    unsafe |= {index - 1 for index in unsafe if not flags[index].startswith("-")}
    return [flag for index, flag in enumerate(flags) if index not in unsafe]
