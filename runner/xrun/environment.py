"""The environment that every command starts from, on every machine. A matrix adds to it with `env` and `pass_env`."""

import os
from collections.abc import Iterable

FOR_DOWNLOADS = (
    *("http_proxy", "https_proxy", "ftp_proxy", "all_proxy", "no_proxy"),
    *("HTTP_PROXY", "HTTPS_PROXY", "FTP_PROXY", "ALL_PROXY", "NO_PROXY"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "GIT_SSL_CAINFO", "SSH_AUTH_SOCK"),
)
KEPT = ("PATH", "HOME", "USER", "LOGNAME", "TMPDIR", *FOR_DOWNLOADS)
"""The variables that keep the values which they have on the machine.

The locale is not among them, so programs run in the C locale. Even C.UTF-8 would not do, since its files have the byte
order of the machine and not of the target.
"""
FIXED = {"TZ": "UTC"}


def on_this_machine() -> dict[str, str]:
    return {name: os.environ[name] for name in KEPT if name in os.environ} | FIXED


def clearing_command(names: Iterable[str] = KEPT) -> str:
    """Shell words that start a program with no other variables than `FIXED`, and those of `names` that are set."""
    kept = (f'${{{name}+"{name}=${name}"}}' for name in names)
    return " ".join(["env", "-i", *kept, *(f"{name}={value}" for name, value in FIXED.items())])
