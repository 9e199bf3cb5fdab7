"""A validated matrix: its cells, and the settings that each suite has in each cell."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar, cast

from xrun.globs import matches
from xrun.matrix.model import Docker, Exclude, Known, Override, Profile, Suite
from xrun.matrix.secrets import is_passed, without_secrets
from xrun.matrix.sections import Flagged
from xrun.matrix.target_keys import Target
from xrun.passed import Passed
from xrun.platforms.arch import ARCHS, Arch, host_arch
from xrun.platforms.platform import Platform

S = TypeVar("S", bound=Suite)

DEFAULT_TIMEOUT = 60.0
DEFAULT_MEMORY = 4 << 30
_ONLY_FOR_RUNNING = ("cpu", "vector_bits", "page_size", "qemu_release", "expect", "timeout")


@dataclass(frozen=True, kw_only=True)
class Cell:
    """One target with one profile."""

    target_name: str
    profile_name: str
    target: Target
    profile: Profile
    docker: Docker
    matrix_folder: Path = field(default=Path(), repr=False, compare=False)
    listed_as: str = ""
    """The name in the matrix file, if a list of values there has made several targets of it."""
    extra_flags: tuple[str, ...] = ()
    """An experiment's flags, which come after all others."""
    extra_for: tuple[str, ...] | None = None
    """The source files that get `extra_flags`. None means that all of them do, and the link too."""
    extra_env: tuple[tuple[str, str], ...] = ()
    """An experiment's variables. Only the cases get them, so they cause no new build."""
    own_suite: Suite | None = None
    """An experiment's settings for the suite, in place of those that follow from the suite's overrides."""
    is_added: bool = False
    """Whether xrun added the cell to a matrix that has no native target, for the others to be compared with."""
    shares_build: bool = False
    """Whether the matrix has another cell that is built in the same way, and only runs on another CPU model."""
    passed: Mapping[str, Passed] = field(default_factory=dict, repr=False, compare=False)
    """The caller's values for every `pass_env` variable in the matrix."""
    secrets: Mapping[tuple[str, str], Passed] = field(default_factory=dict, repr=False, compare=False)
    """By name and value, the matrix's `env` values that look like secrets."""

    @property
    def hidden_values(self) -> list[Passed]:
        """All that must not be stored. The values of other cells are included, since a file may hold any of them."""
        return [*self.secrets.values(), *self.passed.values()]

    @property
    def name(self) -> str:
        return f"{self.target_name}/{self.profile_name}"

    @property
    def arch(self) -> Arch:
        return ARCHS[self.target.arch]

    @property
    def platform(self) -> Platform:
        return self.target.platform

    @property
    def is_vulkan(self) -> bool:
        """Whether it runs shaders on a Vulkan device. Such a cell runs nothing else, and no other cell runs shaders."""
        return bool(self.target.vulkan)

    @property
    def emulated(self) -> bool:
        """Whether its programs run under a CPU emulator."""
        target = self.target
        if target.ssh:
            return bool(target.emulator or target.emulated)
        return self.is_guest or bool(target.emulator or target.cpu) or self.arch is not host_arch()

    @property
    def is_remote(self) -> bool:
        """Whether its programs run on another computer, which has a CPU of its own."""
        return bool(self.target.ssh) or self.is_guest

    @property
    def is_guest(self) -> bool:
        """Whether that computer is one that xrun emulates, kernel and all."""
        return self.backend == "vm"

    @property
    def has_emulated_kernel(self) -> bool:
        """Whether the emulator stands in for the kernel too, as QEMU's user mode does. A guest has a real kernel."""
        return bool(self.target.emulator) or (self.emulated and not self.is_remote)

    @property
    def native(self) -> bool:
        """Whether it runs on this host's own CPU."""
        return not self.is_vulkan and not self.emulated and not self.is_remote

    @property
    def is_like_host(self) -> bool:
        """Whether it is what a maintainer's own build is, and so can be the reference unless the matrix names one."""
        return self.native and self.platform.is_debians

    @property
    def cpu(self) -> str:
        """The model that QEMU is given, if QEMU is used."""
        target = self.target
        if not self.emulated or (target.ssh and not target.emulator):
            return ""
        if target.emulator and (not target.emulates_with_qemu or "-cpu" in target.emulator):
            return ""
        return target.cpu or self.arch.cpu

    @property
    def backend(self) -> str:
        return "ssh" if self.target.ssh else "docker" if self.target.image else self.target.backend

    @property
    def host(self) -> str:
        """The address of the other computer that runs it, if there is one."""
        return self.target.ssh or ""

    def with_default_backend(self, name: str) -> "Cell":
        """This cell on the backend `name` if its backend is `auto`, and otherwise the cell unchanged."""
        return self.with_target(backend=name) if self.backend == "auto" else self

    def with_target(self, **changes: Any) -> "Cell":
        return replace(self, target=self.target.model_copy(update=changes))

    def is_named(self, targets: tuple[str, ...], profiles: tuple[str, ...] = ("*",)) -> bool:
        """Whether the globs match this cell. A target named after its architecture also matches that name's aliases."""
        names = {self.arch.name, *self.arch.aliases}
        by_alias = self.target_name.lower() in names and any(glob.lower() in names for glob in targets)
        by_list = bool(self.listed_as) and matches(self.listed_as, targets)
        return (by_alias or by_list or matches(self.target_name, targets)) and matches(self.profile_name, profiles)

    def timeout(self, suite: Suite) -> float:
        """The time limit for one case. The longer limit applies, as either the target or the suite may be slow."""
        return max(suite.timeout or 0, self.target.timeout or 0) or DEFAULT_TIMEOUT

    def env(self, suite: Suite | None = None) -> dict[str, str]:
        """The variables of the target, the profile and the suite, of which later ones win.

        Within one section, `pass_env` wins if the caller has set the variable, so `env` can give its default.
        """
        env: dict[str, str] = {}
        if "address" in self.sanitizers and self.has_emulated_kernel:
            env["ASAN_OPTIONS"] = "detect_leaks=0"  # the leak check needs ptrace, which QEMU lacks
        for section in filter(None, (self.target, self.profile, suite)):
            env |= self._variables_of(section)
        return env

    @property
    def tool_env(self) -> dict[str, str]:
        """The target's variables, which its compilers and its emulator may need for anything that they do.

        PATH is left out, since it is not meant to choose another compiler.
        """
        return {name: value for name, value in self._variables_of(self.target).items() if name != "PATH"}

    def _variables_of(self, section: Flagged) -> dict[str, str]:
        stated = {name: self.secrets.get((name, value), value) for name, value in section.env.items()}
        return stated | {name: value for name, value in self.passed.items() if is_passed(name, section.pass_env)}

    def run_env(self, suite: Suite) -> dict[str, str]:
        """The variables with which a case runs."""
        return self.env(suite) | dict(self.extra_env)

    @property
    def sanitizers(self) -> set[str]:
        """The sanitizers that the target's and the profile's `flags` ask for."""
        if self.is_vulkan:
            return set()
        lists = (flag.partition("=")[2] for flag in self.target.flags + self.profile.flags if "-fsanitize=" in flag)
        return {name for each in lists for name in each.split(",")}


def with_shared_builds(cells: list[Cell]) -> list[Cell]:
    """Set `shares_build` in each of a matrix's cells."""

    def build_of(cell: Cell) -> tuple[object, ...]:
        return cell.with_target(**dict.fromkeys(_ONLY_FOR_RUNNING)).target, cell.profile_name, cell.emulated

    counts = Counter(map(build_of, cells))
    return [replace(cell, shares_build=counts[build_of(cell)] > 1) for cell in cells]


def suite_in(cell: Cell, suite: S) -> S:
    """The suite with the overrides applied that match this cell."""
    if cell.own_suite:
        return cast(S, cell.own_suite)
    for override in suite.overrides:
        if cell.is_named(override.target, override.profile):
            suite = suite.model_copy(update=_changes(suite, override))
    return suite


def _changes(suite: Suite, override: Override) -> dict[str, Any]:
    changes = {}
    for name in override.model_fields_set - {"target", "profile"}:
        old, new = getattr(suite, name), getattr(override, name)
        changes[name] = old + new if isinstance(old, tuple) else old | new if isinstance(old, dict) else new
    return changes


@dataclass(frozen=True, kw_only=True)
class Matrix:
    path: Path
    text: str
    cells: tuple[Cell, ...]
    reference: Cell
    shader_reference: Cell | None
    """The cell that shaders are compared with. There is one if the matrix has a `vulkan` target."""
    suites: dict[str, Suite]
    exclude: tuple[Exclude, ...]
    known: tuple[tuple[int, Known], ...]
    """The entries of `known`, each with its line number in the matrix file."""
    strict: bool = False
    allow: tuple[str, ...] = ()
    blank_keys: tuple[str, ...] = ()
    """A sentence for each key of a rule that was left blank."""

    @property
    def hidden_values(self) -> list[Passed]:
        return self.reference.hidden_values

    @property
    def text_to_store(self) -> str:
        return without_secrets(self.text, self.hidden_values)

    def cells_of(self, suite: str) -> list[Cell]:
        cells = [cell for cell in self.cells if not is_excluded(self.exclude, cell, suite)]
        if self.suites[suite].may_have_shaders:
            return cells
        return [cell for cell in cells if not cell.is_vulkan] if self.has_cpu_target else []

    @property
    def has_cpu_target(self) -> bool:
        return any(not cell.is_vulkan and not cell.is_added for cell in self.cells) or not self.shader_reference

    @property
    def reference_names(self) -> tuple[str, ...]:
        return tuple(cell.name for cell in (self.reference, self.shader_reference) if cell)

    def references_of(self, suite: str) -> list[Cell]:
        """The reference cells, and then the cells that may stand in for them. A plan knows which suit a case."""
        cells, names = self.cells_of(suite), self.reference_names
        first = [cell for cell in cells if cell.name in names]
        return first + [cell for cell in cells if (cell.is_like_host or cell.is_vulkan) and cell.name not in names]


def is_excluded(rules: tuple[Exclude, ...], cell: Cell, suite: str) -> bool:
    return any(cell.is_named(rule.target, rule.profile) and matches(suite, rule.suite) for rule in rules)
