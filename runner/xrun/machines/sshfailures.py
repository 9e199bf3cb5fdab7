"""Turns the log of a failed `ssh -v` into an error message, which suggests a command only if that can help."""

import os
import re
import shlex
from pathlib import Path

from xrun.errors import Unavailable
from xrun.machines.sshconfig import Hop, ssh_command

_LOGGED_IN = re.compile(r"(?m)^Authenticated to .*$")
_ONLY_PROGRESS = re.compile(r"debug\d: |OpenSSH_|Transferred: |Bytes per second|@@@|Warning: Permanently added")


def login_failure(hops: list[Hop], log: str, timeout: float, *, timed_out: bool) -> Unavailable:
    # The log has one "Authenticated to" line for each hop that succeeded. The rest is about the hop that failed.
    *logins, log = _LOGGED_IN.split(log.replace("\r", ""))
    route = hops[: len(logins) + 1]
    hop = route[-1]
    lines = [line.strip() for line in log.splitlines() if line.strip() and not _ONLY_PROGRESS.match(line)]
    last_lines = " ".join(lines[-4:])[-400:]
    if len(logins) >= len(hops):
        return Unavailable(f"{hop} took the login, but did not start `sh`: {last_lines or 'it gave no answer'}")
    # A ProxyCommand may run an `ssh` of its own, whose errors are in the same log but concern another host. They come
    # before this host has sent its key, so login and host key errors count only if the log shows that key.
    if key := re.search(r"Server host (?:key|certificate): (\S+ SHA256:[^\s,]+)", log):
        if denied := re.search(r"Permission denied \((.*)\)|Too many authentication failures", log):
            return Unavailable(_login_refused(route, log, denied[1]))
        if "Host key verification failed" in log:
            return Unavailable(_host_key_refused(route, key[1], log, last_lines))
    proxy = "" if logins else hop.setting("proxycommand")
    direct = not proxy and not logins
    if direct and (unknown := re.search(r"Could not resolve hostname \S+: (.*)", log)):
        return Unavailable(f"cannot find the host {hop.setting('hostname')}: {unknown[1]}")
    if direct and "Connection refused" in last_lines:
        return Unavailable(f"{hop} refused the connection. Is its SSH server running?")
    if timed_out or "timed out" in last_lines:
        return Unavailable(f"{hop} did not answer within {timeout:g} s")
    if unreached := re.search(r"open failed: (.*)", log):
        return Unavailable(f"the jump host cannot reach {hop}: {unreached[1]}")
    through = f" through `{proxy}`" if proxy else ""
    return Unavailable(f"ssh cannot connect to {hop}{through}: {last_lines or 'it gave no reason'}")


def _host_key_refused(route: list[Hop], key: str, log: str, last_lines: str) -> str:
    hop = route[-1]
    if "REVOKED HOST KEY" in log or " revoked by file " in log:
        return f"the host key of {hop} ({key}) is revoked in {_lists_of_revoked_keys(hop, log)}. It needs a new key."
    asking = ["-oBatchMode=no", "-oStrictHostKeyChecking=ask"]
    accept = shlex.join([*ssh_command(route, [], asking), "true"])
    old = re.search(r"(?m)^Offending \S+ key in (.+):(\d+)$", log)
    if old and (name := re.search(r"ost key for (\S+) has changed", log)):
        forget = shlex.join([f"{hop.program}-keygen", "-R", name[1], "-f", old[1]])
        return (
            f"the host key of {hop} has changed: it is now {key}, not the one in {old[1]}:{old[2]}. "
            f"If you know why, replace it with: {forget} && {accept}"
        )
    if "host key is known for" not in log and last_lines != "Host key verification failed.":
        return f"ssh refuses the host key of {hop} ({key}): {last_lines}"
    unknown = f"the host key of {hop} ({key}) is unknown"
    if invalid := re.search(r"Certificate invalid: .*", log):
        unknown += f" ({invalid[0]})"
    if not hop.can_learn_keys:
        return f"{unknown}, and there is no file in which ssh could keep it. Give the target a `known_hosts` file."
    return f"{unknown}. Check the fingerprint, and accept it with: {accept}"


def _lists_of_revoked_keys(hop: Hop, log: str) -> str:
    if named := re.search(r" revoked by file (.*)", log):
        return named[1]
    # `ssh -G` prints several files on one line, and does not quote their spaces.
    files = re.split(r" (?=[/~])", f"{hop.setting('userknownhostsfile')} {hop.setting('globalknownhostsfile')}")
    return " or ".join(file for file in files if os.path.isfile(os.path.expanduser(file))) or "known_hosts"


def _login_refused(route: list[Hop], log: str, methods: str | None) -> str:
    hop = route[-1]
    offered = re.findall(r"Offering public key: (.*?) ?\S+ SHA256:", log) + [
        name for name in re.findall(r"Trying private key: (.*)", log) if Path(name).is_file()
    ]
    tried = ", ".join(name or "a key of the agent" for name in dict.fromkeys(offered)) or "nothing, for lack of a key"
    refused = f"the login to {hop} was refused"
    if methods is None:
        return f"{refused} after too many keys. Tried: {tried}. Set `identity`, and `IdentitiesOnly yes` for the host."
    if "publickey" not in methods or "partial success" in log:
        return (
            f"{refused}: it asks for {methods.replace(',', ' or ')}, and xrun answers no questions. "
            "It can share a connection that you have opened, if the host has `ControlMaster` and `ControlPath` set."
        )
    if "no mutual signature algorithm" in log:
        return (
            f"{refused}: the host and ssh share no signature algorithm for the key. Tried: {tried}. "
            "An old server may need `PubkeyAcceptedAlgorithms +ssh-rsa` in the SSH configuration."
        )
    if unread := re.search(r'Load key "(.*)": (.*)', log):
        cure = f" Other users must not read it: chmod 600 {shlex.quote(unread[1])}" if "UNPROTECTED" in log else ""
        return f"{refused}. Tried: {tried}. ssh cannot use {unread[1]}: {unread[2]}.{cure}"
    # ssh logs that the host accepts a key, and then silently skips that key if it needs a passphrase.
    accepted = re.search(r"Server accepts key: (.*?) \S+ SHA256:", log)
    if accepted and Path(accepted[1]).is_file():
        has_agent = hop.settings.get("identityagent", os.environ.get("SSH_AUTH_SOCK", "none")) != "none"
        agent = "Add it to your agent" if has_agent else "Start an agent that ssh may use for this host, and add it"
        command = shlex.join([f"{hop.program}-add", accepted[1]])
        return f"{refused}: {accepted[1]} needs a passphrase. {agent} with: {command}"
    return f"{refused}. Tried: {tried}. Set `identity` to a key that the host accepts for {hop.setting('user')}."
