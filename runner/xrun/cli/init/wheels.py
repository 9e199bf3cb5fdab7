"""Gives each target of a new matrix its wheels, and Debian's packages in place of those that it lacks."""

import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from zipfile import BadZipFile, ZipFile

from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from xrun.build.wheels import NoWheel, Platform, for_platform, name_in, resolve
from xrun.cli.init.proposal import Keys, Proposal
from xrun.cli.init.requirements import Declared
from xrun.cli.init.trial import FOREIGN, HOST, Trials
from xrun.errors import Mistake, Unavailable
from xrun.phrases import joined
from xrun.platforms.arch import ARCHS
from xrun.toolchains.python import in_debian, python_among

_TARGETS = (HOST, FOREIGN, "s390x")
_GLIBC_MINOR = 36
"""That of the oldest release of Debian that xrun uses."""


def add_wheel_files(trials: Trials, proposal: Proposal, wheels: list[Path]) -> None:
    """Each target gets the newest wheel of each name. If no tests lie beside the wheels, those inside are run."""
    session, top, keys = trials.session, trials.top, proposal.keys
    chosen: dict[str, dict[str, str]] = {target: {} for target in _TARGETS}
    modules: set[str] = set()
    built_for = (f"==3.{minor}.*" for path in wheels for minor in re.findall(r"-cp3(\d+)-cp", path.name))
    python = min(filter(None, (python_among(session, each) for each in set(built_for))), default="")
    abis = ("none", "abi3", f"cp{python.replace('.', '')}")
    try:
        for path in sorted(wheels, key=lambda path: parse_wheel_filename(path.name)[1]):
            name, _, _, tags = parse_wheel_filename(path.name)
            systems = {tag.platform for tag in tags if "musl" not in tag.platform and tag.abi in abis}
            for target in _TARGETS:
                if any(each == "any" or ("linux" in each and each.endswith(target)) for each in systems):
                    chosen[target][name] = str(path.relative_to(top))
            with ZipFile(path) as archive:
                modules |= {each.partition("/")[0] for each in archive.namelist() if "/test" in each or "_test" in each}
    except (InvalidWheelFilename, BadZipFile, OSError) as error:
        raise Mistake(f"cannot read the wheels in {top}: {error}") from None
    inside = sorted(filter(str.isidentifier, modules))
    keys["pytest"] = keys["pytest"] or (["--pyargs", *inside] if inside else ["."])
    keys |= {"python": python} if python else {}
    common = [path for path in chosen[HOST].values() if all(path in each.values() for each in chosen.values())]
    own = {target: [path for path in each.values() if path not in common] for target, each in chosen.items()}
    keys |= {"wheels": common} if common else {}
    overrides = [{"target": target, "wheels": paths} for target, paths in own.items() if paths]
    keys |= {"overrides": overrides} if overrides else {}
    if lacking := [target for target in _TARGETS if not chosen[target]]:
        proposal.guesses.append(f"you will add a wheel for {joined(lacking)} under `overrides`, or remove the target.")


def add_debians_packages(trials: Trials, proposal: Proposal, declared: Declared) -> None:
    session, keys = trials.session, proposal.keys
    for_tests = [*declared.among([""]), *(each for each in keys.get("wheels", ()) if not each.endswith(".whl"))]
    for_build = [*declared.for_build, *keys.get("build_requires", ())]
    with suppress(Unavailable):  # the run will say what is missing
        python = keys.get("python") or python_among(session, "")
        native = Platform(ARCHS[HOST], python, _GLIBC_MINOR, HOST)
        wheels = {each.name: each for group in (for_build, for_tests) for each in resolve(session, native, group, {})}
        for arch in (ARCHS[name] for name in _TARGETS[1:]):
            override: Keys = {}
            for wheel in (each for each in wheels.values() if each.has_extension_modules):
                try:
                    for_platform(session, wheel, native, replace(native, arch=arch, machine=arch.uname))
                except NoWheel:
                    wanted = next((each for each in for_tests if name_in(each) == wheel.name), wheel.name)
                    if found := in_debian(session, arch, None, wanted):
                        override.setdefault("packages", []).append(found[0])
                        override |= {"python": found[1]} if found[1] > python else {}
                    else:
                        proposal.reasons.append(f"{arch.name} has no wheel or package of {wanted}, and may not work.")
            if override:
                keys.setdefault("overrides", []).append({"target": arch.name} | override)
                proposal.reasons.append(f"{arch.name} gets Debian's older packages where it has no wheels.")
