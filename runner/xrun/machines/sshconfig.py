"""Resolves an address through the user's SSH configuration, by asking `ssh -G`."""

import os
import re
import shlex
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass

from xrun.errors import Unavailable
from xrun.machines.commandlog import log_command

_MAX_JUMPS = 8
_PLAIN_SESSION = {
    "remotecommand": "none",
    "sessiontype": "default",
    "stdinnull": "no",
    "forkafterauthentication": "no",
    "permitlocalcommand": "no",
    "controlmaster": "false",
    "controlpersist": "no",
}
"""Settings meant for interactive logins that would disturb a command, each with the value that turns it off."""


@dataclass(frozen=True, kw_only=True)
class Destination:
    """A target's SSH settings, as the matrix gives them."""

    address: str
    identity: str | None = None
    known_hosts: str | None = None
    ssh_config: str | None = None
    jump: str | None = None
    workdir: str | None = None
    connect_timeout: float = 15.0
    """The seconds without an answer after which the host counts as lost."""


@dataclass(frozen=True, kw_only=True)
class Hop:
    """The resolved settings of one host on a route, which is either a jump host or the destination."""

    program: str
    """The `ssh` that connects to it."""
    alias: str
    options: tuple[str, ...]
    """The command-line options that `ssh` needs for this host, apart from those for its jump hosts."""
    settings: Mapping[str, str]

    def setting(self, name: str, default: str = "") -> str:
        value = self.settings.get(name, default)
        return default if value == "none" else value

    @property
    def can_learn_keys(self) -> bool:
        """Whether `ssh` has a file in which to keep a host key that the user accepts."""
        return self.setting("userknownhostsfile", os.devnull).split()[0] != os.devnull

    def __str__(self) -> str:
        host = self.setting("hostname")
        return f"{self.setting('user')}@{f'[{host}]' if ':' in host else host}:{self.setting('port')}"


def ssh_command(hops: list[Hop], for_all: list[str], for_last: list[str]) -> list[str]:
    """The `ssh` command that reaches the last hop. The caller appends the remote command.

    `for_all` has options for every hop, and `for_last` options for the last one only. If an option is given twice, ssh
    uses the first. The jump hosts become nested ProxyCommands, because `ssh -J` would not pass the options on to them.
    """
    *jumps, hop = hops
    argv = [hop.program, *for_last, *for_all, *hop.options]
    # An old ssh refuses an option that it does not know, so only those that are in use are turned off.
    in_use = [name for name, value in _PLAIN_SESSION.items() if hop.settings.get(name, value) != value]
    argv += [f"-o{name}={_PLAIN_SESSION[name]}" for name in in_use]
    if hop.settings.keys() & {"localforward", "remoteforward", "dynamicforward"}:
        argv.append("-oClearAllForwardings=yes")
    if jumps:
        proxy = shlex.join(ssh_command(jumps, for_all, ["-W", f"[{hop.setting('hostname')}]:{hop.setting('port')}"]))
        argv.append(f"-oProxyCommand={proxy.replace('%', '%%')}")
    return [*argv, "--", hop.alias]


def _as_option(path: str) -> str:
    """Quote a path as the value of a `-o` option, which ssh would otherwise split at spaces and expand % in."""
    return '"' + re.sub(r'["\\]', r"\\\g<0>", path).replace("%", "%%") + '"' if re.search(r"[^\w./-]", path) else path


def split_address(address: str) -> tuple[str, str, str]:
    user, _, place = address.removeprefix("ssh://").rpartition("@")
    if found := re.fullmatch(r"\[(.+)\](?::(\d+))?|([^:]+)(?::(\d+))?", place):
        return user, found[1] or found[3], found[2] or found[4] or ""
    return user, place, ""  # a bare IPv6 address


def route(destination: Destination, program: str) -> list[Hop]:
    """The jump hosts in order, and then the host. `program` is the `ssh` to use."""
    return _route(destination, program, destination.address, destination.jump, 0)


def _route(destination: Destination, program: str, address: str, jump: str | None, depth: int) -> list[Hop]:
    if depth > _MAX_JUMPS:
        raise Unavailable(f"the jump hosts of {destination.address} go round in a circle")
    user, alias, port = split_address(address)
    options = ["-F", destination.ssh_config] if destination.ssh_config else []
    options += (["-l", user] if user else []) + (["-p", port] if port else [])
    if destination.identity:
        options.append(f"-oIdentityFile={_as_option(destination.identity)}")
    if destination.known_hosts:
        options += [f"-oUserKnownHostsFile={_as_option(destination.known_hosts)}", "-oGlobalKnownHostsFile=/dev/null"]
    hop = Hop(program=program, alias=alias, options=tuple(options), settings=_settings_of(alias, program, options))
    # `ssh -G` leaves these as they are written. See TOKENS in https://man.openbsd.org/ssh_config.
    tokens = {"%": "%", "h": hop.setting("hostname"), "n": alias, "p": hop.setting("port"), "r": hop.setting("user")}
    jump = jump or re.sub(r"%(.)", lambda token: tokens.get(token[1], token[0]), hop.setting("proxyjump"))
    if not jump:
        return [hop]
    before, _, last = jump.rpartition(",")
    return [*_route(destination, program, last, before or None, depth + 1), hop]


def _settings_of(alias: str, program: str, options: list[str]) -> dict[str, str]:
    argv = [program, "-G", *options, "--", alias]
    log_command(argv)
    try:
        done = subprocess.run(argv, capture_output=True, timeout=20, stdin=subprocess.DEVNULL)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise Unavailable(f"cannot read the SSH configuration of {alias}: {error}") from None
    if done.returncode:
        raise Unavailable(f"cannot read the SSH configuration of {alias}: {os.fsdecode(done.stderr).strip()}")
    return {name: value for name, _, value in (line.partition(" ") for line in os.fsdecode(done.stdout).splitlines())}
