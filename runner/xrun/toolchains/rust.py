"""Finds the user's cargo and rustc, and writes the wrappers with which they build for a cell."""

import os
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from xrun.machines.base import Command
from xrun.platforms.platform import Platform
from xrun.session import Session
from xrun.toolchains.setup import CellSetup

_WRAPPER = Path(__file__).with_name("rust.sh").read_text()
_OF_THE_INSTALLATION = ("CARGO_HOME", "RUSTUP_HOME", "RUSTUP_TOOLCHAIN")
_FIND = 'echo "$PATH"; PATH=$PATH:${CARGO_HOME:-$HOME/.cargo}/bin; command -v cargo; command -v rustc; :'
_CPUS = {"riscv64": "riscv64gc", "arm": "armv7"}
"""Where Rust's name differs from GCC's."""


def rust_triple(platform: Platform) -> str:
    cpu, _, system = platform.triple.partition("-")
    return f"{_CPUS.get(cpu, cpu)}-unknown-{system}"


@dataclass(frozen=True)
class Rust:
    path: str
    """The PATH of the machine that builds."""
    cargo: str
    rustc: str
    settings: tuple[str, ...] = ()
    """The caller's variables that say where Rust is installed, as NAME=VALUE. Only the wrappers have them."""

    def wrappers(self, platform: Platform, options: Sequence[str]) -> dict[str, bytes]:
        """The scripts that take the place of cargo and rustc. Code for the cell gets each of the `options` with -C."""
        values = {"cargo": self.cargo, "rustc": self.rustc, "target": rust_triple(platform)}
        values["options"] = " ".join(f"-C{option}" for option in options)
        lines = [f"xrun_{name}={shlex.quote(value)}" for name, value in values.items()]
        lines += [f"export {shlex.quote(setting)}" for setting in self.settings]
        return dict.fromkeys(("bin/cargo", "bin/rustc"), os.fsencode("\n".join(["#!/bin/sh", *lines, _WRAPPER])))


def cargo_variables(platform: Platform, tools: PurePosixPath, cc: PurePosixPath, cxx: PurePosixPath) -> dict[str, str]:
    """See https://doc.rust-lang.org/cargo/reference/environment-variables.html. The last two are the crate cc's."""
    for_target = f"CARGO_TARGET_{rust_triple(platform).upper().replace('-', '_')}"
    return {
        "CARGO_BUILD_TARGET": rust_triple(platform),
        f"{for_target}_LINKER": str(cc),
        f"{for_target}_RUNNER": "xrun-emulator",  # cargo would split a path at its spaces
        "RUSTC": str(tools / "rustc"),
        "TARGET_CC": str(cc),
        "TARGET_CXX": str(cxx),
    }


def find_rust(session: Session, setup: CellSetup) -> Rust | None:
    names = _OF_THE_INSTALLATION if setup.builder.is_local else ()
    settings = {name: os.environ[name] for name in names if name in os.environ}
    command = Command(["sh", "-c", _FIND], env={**setup.toolchain.env, **settings}, timeout=30, slots=0)
    match session.once_for((_FIND, setup), setup.builder.run, command).stdout.text.splitlines():
        case [path, cargo, rustc]:
            return Rust(path, cargo, rustc, tuple(f"{name}={value}" for name, value in settings.items()))
    return None
