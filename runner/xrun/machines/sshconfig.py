"""Resolves an address through the user's SSH configuration, as `ssh` would.

The settings come from `ssh -G` where possible, because paramiko's parser ignores `Include`.
"""

import getpass
import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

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
_NEED_OPENSSH = ("CertificateFile", "KnownHostsCommand", "PKCS11Provider", "ProxyUseFdpass", "ControlPath")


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

    host: str
    port: int
    user: str
    key_name: str
    """The name under which known_hosts lists this host."""
    identities: tuple[Path, ...]
    identities_only: bool
    agent: str
    known_hosts: tuple[Path, ...]
    proxy_command: str
    alias: str
    options: tuple[str, ...]
    """The command-line options that `ssh` needs for this host, apart from those for its jump hosts."""
    settings: Mapping[str, list[str]]

    def setting(self, name: str, default: str = "") -> str:
        return _setting(self.settings, name, default)

    @property
    def can_learn_keys(self) -> bool:
        """Whether `ssh` has a file in which to keep a host key that the user accepts."""
        return self.setting("userknownhostsfile", os.devnull).split()[0] != os.devnull

    @property
    def beyond_paramiko(self) -> str:
        """A sentence to append to a paramiko login error, naming the host's settings that paramiko has ignored."""
        unused = [name for name in _NEED_OPENSSH if self.setting(name.lower(), "no") != "no"]
        unused += [f"the certificate {path}" for key in self.identities if (path := Path(f"{key}-cert.pub")).is_file()]
        return f" Only OpenSSH's `ssh` supports {' and '.join(unused)}." if unused else ""

    def __str__(self) -> str:
        return f"{self.user}@{f'[{self.host}]' if ':' in self.host else self.host}:{self.port}"


def _setting(settings: Mapping[str, list[str]], name: str, default: str = "") -> str:
    value = settings.get(name, [default])[0]
    return default if value == "none" else value


def ssh_command(hops: list[Hop], for_all: list[str], for_last: list[str]) -> list[str]:
    """The `ssh` command that reaches the last hop. The caller appends the remote command.

    `for_all` has options for every hop, and `for_last` options for the last one only. If an option is given twice, ssh
    uses the first. The jump hosts become nested ProxyCommands, because `ssh -J` would not pass the options on to them.
    """
    *jumps, hop = hops
    argv = ["ssh", *for_last, *for_all, *hop.options]
    # An old ssh refuses an option that it does not know, so only those that are in use are turned off.
    in_use = [name for name, value in _PLAIN_SESSION.items() if hop.settings.get(name, [value]) != [value]]
    argv += [f"-o{name}={_PLAIN_SESSION[name]}" for name in in_use]
    if hop.settings.keys() & {"localforward", "remoteforward", "dynamicforward"}:
        argv.append("-oClearAllForwardings=yes")
    if jumps:
        proxy = shlex.join(ssh_command(jumps, for_all, ["-W", f"[{hop.host}]:{hop.port}"]))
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


def route(destination: Destination) -> list[Hop]:
    """The jump hosts in order, and then the host."""
    return _route(destination, destination.address, destination.jump, 0)


def _route(destination: Destination, address: str, jump: str | None, depth: int) -> list[Hop]:
    if depth > _MAX_JUMPS:
        raise Unavailable(f"the jump hosts of {destination.address} go round in a circle")
    user, alias, port = split_address(address)
    options = ["-F", destination.ssh_config] if destination.ssh_config else []
    options += (["-l", user] if user else []) + (["-p", port] if port else [])
    if destination.identity:
        options.append(f"-oIdentityFile={_as_option(destination.identity)}")
    if destination.known_hosts:
        options += [f"-oUserKnownHostsFile={_as_option(destination.known_hosts)}", "-oGlobalKnownHostsFile=/dev/null"]
    settings = _ask_openssh(options, alias) if shutil.which("ssh") else _ask_paramiko(destination, alias, user, port)
    setting = partial(_setting, settings)
    host, port, user = setting("hostname", alias), setting("port", "22"), setting("user", getpass.getuser())
    tokens = {"%": "%", "h": host, "p": port, "r": user, "n": alias, "d": str(Path.home()), "u": getpass.getuser()}

    def expand(text: str) -> str:
        return re.sub(r"%(.)", lambda token: tokens.get(token[1], token[0]), text)

    def path(text: str) -> Path:
        return Path(os.path.expanduser(os.path.expandvars(expand(text))))

    # `ssh -G` prints several files on one line, and does not quote their spaces.
    listed = f"{setting('userknownhostsfile')} {setting('globalknownhostsfile')}".strip()
    known = [Path(destination.known_hosts)] if destination.known_hosts else map(path, re.split(r" (?=[/~])", listed))
    identities = [Path(destination.identity)] if destination.identity else []
    agent = settings.get("identityagent", ["SSH_AUTH_SOCK"])[0]
    jump = jump or expand(setting("proxyjump"))
    hop = Hop(
        host=host,
        port=int(port),
        user=user,
        key_name=setting("hostkeyalias") or (host if port == "22" else f"[{host}]:{port}"),
        identities=(*identities, *map(path, settings.get("identityfile", []))),
        identities_only=setting("identitiesonly") == "yes",
        agent={"none": "", "SSH_AUTH_SOCK": os.environ.get("SSH_AUTH_SOCK", "")}.get(agent, str(path(agent))),
        known_hosts=tuple(known),
        proxy_command="" if jump else expand(setting("proxycommand")),
        alias=alias,
        options=tuple(options),
        settings=settings,
    )
    if not jump:
        return [hop]
    before, _, last = jump.rpartition(",")
    return [*_route(destination, last, before or None, depth + 1), hop]


def _ask_openssh(options: list[str], alias: str) -> dict[str, list[str]]:
    argv = ["ssh", "-G", *options, "--", alias]
    log_command(argv)
    try:
        done = subprocess.run(argv, capture_output=True, timeout=20, stdin=subprocess.DEVNULL)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise Unavailable(f"cannot read the SSH configuration of {alias}: {error}") from None
    if done.returncode:
        raise Unavailable(f"cannot read the SSH configuration of {alias}: {os.fsdecode(done.stderr).strip()}")
    settings: dict[str, list[str]] = {}
    for line in os.fsdecode(done.stdout).splitlines():
        name, _, value = line.partition(" ")
        settings.setdefault(name, []).append(value)
    return settings


def _ask_paramiko(destination: Destination, alias: str, user: str, port: str) -> dict[str, list[str]]:
    """Read the configuration when `ssh` is not installed.

    A file with directives that paramiko would misread is refused, because xrun could end up on the wrong host.
    """
    import paramiko

    path = Path(destination.ssh_config or Path.home() / ".ssh" / "config")
    text = path.read_text(errors="replace") if path.is_file() else ""
    if unread := re.search(r"(?im)^\s*(Include|Match)\b", text):
        raise Unavailable(f"{path} uses {unread[1]}, which xrun supports only through OpenSSH. Install `ssh`.")
    try:
        found = dict(paramiko.SSHConfig.from_text(text).lookup(alias))
    except paramiko.SSHException as error:
        raise Unavailable(f"cannot read {path}: {error}") from None
    defaults = {
        "identityfile": [f"~/.ssh/id_{kind}" for kind in ("rsa", "ecdsa", "ed25519")],
        "userknownhostsfile": "~/.ssh/known_hosts",
        "globalknownhostsfile": "/etc/ssh/ssh_known_hosts",
    }
    given = {name: value for name, value in (("user", user), ("port", port)) if value}
    merged = defaults | found | given
    return {name: list(value) if isinstance(value, list) else [str(value)] for name, value in merged.items()}
