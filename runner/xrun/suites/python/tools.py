"""A project's build requirements, sorted by the Python that needs them. As under pip, the build sees nothing else.

The backend runs in the target's Python, but the programs that it starts, such as Meson and Cython, run natively.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from packaging.requirements import Requirement

from xrun.build.wheels import NoWheel, Platform, Wheel, for_platform, name_in, resolve
from xrun.errors import Unavailable
from xrun.platforms.arch import find_arch, host_arch
from xrun.suites.base import JobContext
from xrun.suites.python.installing import Installed, install
from xrun.toolchains.python import PackagedPython


@dataclass(frozen=True)
class Tools:
    folders: Mapping[str, Installed]
    """`tools` serves both Pythons. A wheel with extension modules is in `native-tools` and in `target-tools`."""
    borrowed: tuple[str, ...]
    """The files and folders among Debian's modules that take the place of wheels which the target lacks."""
    lacking: Mapping[str, str]
    """The requirements that Debian does not replace either, by name. Only their plain Python code will work."""
    notes: tuple[str, ...]


def tools_for(
    context: JobContext,
    target: Platform,
    requirements: tuple[str, ...],
    debian: PackagedPython,
    tests: Installed | None,
) -> Tools:
    """`tests` has the wheels that the tests will run with."""
    session, builder = context.session, context.setup.builder
    arch = host_arch() if builder.is_local else find_arch(session.once(builder.run_script, "uname -m"))
    native = replace(target, arch=arch or target.arch)
    # A library such as PyTorch loads only what was built against its own version, so the tests' version is preferred.
    versions = {each.name: each.version for each in (tests.wheels if tests else ()) if each.has_extension_modules}
    wanted = [_narrowed(each, requirements, versions) for each in requirements]
    own = {each.name: each for each in (tests.wheels if tests else ()) if each.is_direct and each.name in versions}
    try:
        wheels = resolve(session, native, wanted, {name: each.version for name, each in own.items()})
    except NoWheel as error:
        raise Unavailable(f"for the build, {error}") from None
    for_target = [each for name, each in own.items() if name in map(name_in, requirements)]
    compiled: list[Wheel] = []
    borrowed, lacking, notes = list[str](), dict[str, str](), list[str]()
    for wheel in (each for each in wheels if each.has_extension_modules):
        stated = next((each for each in requirements if name_in(each) == wheel.name), wheel.name)
        try:
            for_target += for_platform(session, wheel, native, target)
        except NoWheel:
            if version := debian.distributions.get(wheel.name):
                installed = install(session, native, (wheel,))
                assert installed
                borrowed += debian.files_of(wheel.name, installed.modules())
                notes.append(f"it is built with Debian's {wheel.name} {version}, for lack of a wheel of {stated}")
                continue
            lacking[wheel.name] = stated
        compiled.append(wheel)
    folders = {
        "tools": install(session, native, tuple(each for each in wheels if not each.has_extension_modules)),
        "native-tools": install(session, native, tuple(compiled)),
        "target-tools": install(session, target, tuple(for_target)),
    }
    return Tools({name: each for name, each in folders.items() if each}, tuple(borrowed), lacking, tuple(notes))


def _narrowed(text: str, requirements: tuple[str, ...], versions: Mapping[str, str]) -> str:
    """The requirement, held to the version in `versions` if the project allows that one."""
    requirement, name = Requirement(text), name_in(text)
    limits = (Requirement(each).specifier for each in requirements if name_in(each) == name)
    if name in versions and not requirement.url and all(each.contains(versions[name], True) for each in limits):
        requirement.specifier &= f"=={versions[name]}"
    return str(requirement)
