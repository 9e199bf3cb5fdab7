"""A project's build requirements, sorted by the Python that needs them.

The backend runs in the target's Python, but the programs that it starts, such as Meson and Cython, run natively.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from xrun.errors import Unavailable
from xrun.platforms.arch import find_arch, host_arch
from xrun.suites.base import JobContext
from xrun.suites.python.installing import Installed, install
from xrun.suites.python.wheels import Platform, resolve


@dataclass(frozen=True)
class Tools:
    folders: Mapping[str, Installed]
    """`tools` serves both Pythons. A wheel with extension modules is in `native-tools` and in `target-tools`."""
    notes: tuple[str, ...]


def tools_for(
    context: JobContext, target: Platform, requirements: tuple[str, ...], on_target: Mapping[str, str]
) -> Tools:
    """`on_target` has the versions of the packages that the tests will run with.

    If a requirement with extension modules is among those, as NumPy often is, the project is built against that copy.
    """
    session, builder = context.session, context.setup.builder
    arch = host_arch() if builder.is_local else find_arch(session.once(builder.run_script, "uname -m"))
    native = replace(target, arch=arch or target.arch)
    wheels = resolve(session, native, requirements, {})
    compiled = [each for each in wheels if each.has_extension_modules and each.name not in on_target]
    try:
        own = resolve(session, target, (f"{each.name}=={each.version}" for each in compiled), {}, "--no-deps")
    except Unavailable as error:
        raise Unavailable(f"for the build, {error}") from None
    folders = {
        "tools": install(session, native, tuple(each for each in wheels if not each.has_extension_modules)),
        "native-tools": install(session, native, tuple(compiled)),
        "target-tools": install(session, target, own),
    }
    notes = (
        f"it is built against the {each.name} {on_target[each.name]} that the tests run with"
        for each in wheels
        if each.has_extension_modules and on_target.get(each.name, each.version) != each.version
    )
    return Tools({name: each for name, each in folders.items() if each}, tuple(notes))
