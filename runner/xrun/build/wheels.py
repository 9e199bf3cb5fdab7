"""Finds and installs wheels for a target, with pip and its own configuration. pip always runs on this machine."""

import json
import os
import re
import sys
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from xrun.build.eviction import mark_used
from xrun.cache import key, write_atomically
from xrun.errors import Unavailable
from xrun.machines.base import Command, Finished
from xrun.platforms.arch import Arch
from xrun.session import Session, once_per_session

RUN_PIP = Path(__file__).with_name("run_pip.py")
_SECONDS_UNTIL_NEW_LOOK = 86400
_OLD_TAGS = {17: "manylinux2014", 12: "manylinux2010", 5: "manylinux1"}


class NoWheel(Unavailable):
    """The index answers, and has no wheel of `requirement` for the target."""

    def __init__(self, message: str, requirement: str) -> None:
        super().__init__(message)
        self.requirement = requirement


def name_in(requirement: str) -> str:
    return canonicalize_name(Requirement(requirement).name)


@dataclass(frozen=True)
class Platform:
    arch: Arch
    """The architecture that the wheels are for."""
    python: str
    glibc_minor: int
    machine: str
    """What markers see as `platform_machine`. That is the target's, even for a tool that runs on the builder."""

    @property
    def options(self) -> list[str]:
        """pip takes each tag literally, so all the older ones are named too."""
        tags = []
        for minor in range(self.glibc_minor, 4, -1):
            tags += [f"manylinux_2_{minor}", *([_OLD_TAGS[minor]] if minor in _OLD_TAGS else [])]
        platforms = [f"--platform={tag}_{self.arch.uname}" for tag in (*tags, "linux")]
        return [*platforms, f"--python-version={self.python}", "--implementation=cp", "--only-binary=:all:"]


@dataclass(frozen=True)
class Wheel:
    name: str
    version: str
    url: str
    checksum: str
    is_direct: bool = True
    """Whether it was named by its path or URL, and not found in an index."""

    @property
    def file(self) -> str:
        return unquote(urlsplit(self.url).path).rpartition("/")[2]

    @property
    def requirement(self) -> str:
        return self.url if self.is_direct else f"{self.name}=={self.version}"

    @property
    def has_extension_modules(self) -> bool:
        return self.file.split("-")[-2] != "none"


def pip(session: Session, platform: Platform, arguments: list[str], present: Mapping[str, str]) -> Finished:
    """Run `pip install`. It takes the distributions in `present`, with those versions, to be installed."""
    folder = session.local.work / session.unique("present")
    stubs = {
        f"{name.replace('-', '_')}-{version}.dist-info/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"  # noqa: E501
        for name, version in present.items()
    }
    session.local.put(folder, {name: text.encode() for name, text in stubs.items()})
    argv = [sys.executable, "-P", str(RUN_PIP), platform.machine, platform.python, str(folder), "install"]
    argv += [
        "--no-input",
        "--no-user",
        "--disable-pip-version-check",
        "--progress-bar=off",
        "--root-user-action=ignore",
    ]
    return session.local.run(
        Command([*argv, *platform.options, *arguments], folder, timeout=3600, slots=0, inherits=True)
    )


@once_per_session
def _configuration(session: Session) -> str:
    """A digest of pip's settings, and of the files and folders on this machine that they name."""
    argv = [sys.executable, "-P", "-m", "pip", "config", "list"]
    settings = session.local.run(Command(argv, timeout=60, slots=0, inherits=True)).stdout.text
    stamps = []
    for word in sorted(set(re.split(r"\\n|[\s='\"]+", settings)) - {""}):
        path = Path(os.path.expanduser(word.removeprefix("file://")))
        with suppress(OSError):
            inner = sorted(path.iterdir()) if path.is_dir() else []
            stamps += [(str(each), each.stat().st_mtime_ns, each.stat().st_size) for each in (path, *inner)]
    return key(settings, stamps)


def resolve(
    session: Session, platform: Platform, requirements: Iterable[str], present: Mapping[str, str], *options: str
) -> tuple[Wheel, ...]:
    """The wheels that meet the requirements, with what they depend on, apart from what is `present`.

    The answer is kept for good if every requirement names one version, and otherwise for a day. It is not kept if a
    wheel is a file on this machine, since that may be built again at any time.
    """
    if not (wanted := tuple(dict.fromkeys(requirements))):
        return ()
    return session.once(_resolve, session, platform, (*options, *wanted), tuple(sorted(present.items())))


def for_platform(session: Session, wheel: Wheel, native: Platform, target: Platform) -> tuple[Wheel, ...]:
    """The target's build of the same version as a wheel for `native`."""
    return (wheel,) if native == target else resolve(session, target, [wheel.requirement], {}, "--no-deps")


def _resolve(
    session: Session, platform: Platform, arguments: tuple[str, ...], present: tuple[tuple[str, str], ...]
) -> tuple[Wheel, ...]:
    folder = session.local.store / f"resolved-{key(platform, arguments, present, _configuration(session))[:16]}"
    kept = Path(folder, "wheels.json")
    is_pinned = all(re.fullmatch(r"--.*|[^=<>!~@]+==[^,*]+", each) for each in arguments)
    with suppress(OSError, ValueError, TypeError):
        if is_pinned or time.time() - kept.stat().st_mtime < _SECONDS_UNTIL_NEW_LOOK:
            found = tuple(Wheel(**each) for each in json.loads(kept.read_bytes()))
            mark_used(session, session.local, folder)
            return found
    report = Path(session.local.work, session.unique("report"))
    with session.listener.task(f"wheels for {platform.arch.name}", "asking pip"):
        # pip refuses --platform without --target, which would make it overlook what is present, or --dry-run.
        done = pip(session, platform, ["--dry-run", f"--report={report}", *arguments], dict(present))
    if not done.ending.ok:
        raise why_not(done, platform)
    found = tuple(
        Wheel(
            name=canonicalize_name(each["metadata"]["name"]),
            version=each["metadata"]["version"],
            url=each["download_info"]["url"],
            checksum=each["download_info"].get("archive_info", {}).get("hash") or session.id,
            is_direct=each["is_direct"],
        )
        for each in json.loads(report.read_bytes())["install"]
    )
    if not any(each.url.startswith("file:") and each.is_direct for each in found):
        mark_used(session, session.local, folder, grown=True)
        write_atomically(kept, json.dumps(list(map(asdict, found))))
    return found


def why_not(done: Finished, platform: Platform) -> Unavailable:
    log, target = done.log, f"{platform.arch.name} and Python {platform.python}"
    if unreachable := re.findall(r"(?m)^.*(?:Retrying \(|Could not fetch URL|HTTP error|NewConnectionError).*$", log):
        return Unavailable(f"pip cannot reach its package index: {unreachable[-1].strip()[:400]}")
    if unfit := re.search(r"(\S+\.whl) is not a supported wheel", log):
        return Unavailable(f"{unfit[1]} is not for {target}. Name each target's own file under `overrides`.")
    lacking = re.search(r"No matching distribution found for (.*)", log) or re.search(
        r"no matching distributions available for your environment:\s+(\S+)", log
    )
    if lacking:
        requirement = re.split(r";| \(from ", lacking[1])[0].strip()
        versions = re.search(r"\(from versions: (?:.*, )?(?!none)([^,)]+)\)", log)
        newest = f" The newest that has one is {versions[1]}." if versions else ""
        return NoWheel(f"there is no wheel of {requirement} for {target}.{newest}", requirement)
    if conflict := re.search(r"(?s)The conflict is caused by:\n(.*?)\n\n", log):
        causes = "; ".join(line.strip() for line in conflict[1].splitlines()[:4])
        return Unavailable(
            f"no set of wheels for {target} meets the requirements: {causes}. "
            "What has no wheel for an architecture may be among Debian's `packages`."
        )
    return Unavailable(f"pip failed to get the wheels for {target}: {done.error_summary}")
