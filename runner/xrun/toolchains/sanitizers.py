"""Where AddressSanitizer and ThreadSanitizer can run."""

from xrun.errors import Unavailable
from xrun.matrix.cells import Cell
from xrun.matrix.model import BUILT_IN_PROFILES

_NAMES = {"address": "AddressSanitizer", "thread": "ThreadSanitizer"}
_ADDRESS_UNDER_QEMU = ("aarch64", "armv7", "i686")
"""Elsewhere the shadow memory does not fit into the address space, or QEMU runs out of memory to keep track of it."""


def obstacle(cell: Cell, sanitizer: str) -> str:
    """Why a sanitizer cannot run in a cell. It is empty if it can."""
    name, target = _NAMES.get(sanitizer), cell.target
    if not cell.platform.is_debians:
        return f"the sanitizers' libraries do not work with {target.libc}"
    if name is None:
        return ""
    if sanitizer == "thread" and cell.arch.bits == 32:
        return f"{name} does not exist for 32-bit targets"
    if cell.has_emulated_kernel and sanitizer == "thread":
        return f"{name} does not run under an emulator"
    if cell.has_emulated_kernel and cell.arch.name not in _ADDRESS_UNDER_QEMU:
        return f"{name} runs under an emulator only for {', '.join(_ADDRESS_UNDER_QEMU)}"
    is_portable = cell.host or (target.emulator and not target.emulates_with_qemu)
    if target.linkage == "static" or (is_portable and not target.linkage):
        return f"{name} needs a target with `linkage: dynamic`"
    return ""


def require_sanitizers(cell: Cell) -> None:
    """Raise `Unavailable` if a cell has a built-in profile whose sanitizer cannot run there."""
    if "-fsanitize=" not in " ".join(BUILT_IN_PROFILES.get(cell.profile_name.lower(), ())):
        return
    if why := next(filter(None, (obstacle(cell, name) for name in cell.sanitizers)), ""):
        rule = f"{{target: {cell.target_name}, profile: {cell.profile_name}}}"
        raise Unavailable(f"{why}. To leave this cell out, add {rule} under `exclude`.")
