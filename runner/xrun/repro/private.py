"""Which files of a project stay out of a bundle, because they seem to hold keys or credentials."""

import os
import posixpath
import re
from collections.abc import Iterable, Mapping
from pathlib import Path, PurePosixPath

from xrun.globs import matches
from xrun.machines.base import Content, Link
from xrun.matrix.secrets import KEY_OR_TOKEN, looks_secret
from xrun.passed import Passed

_NAMES = (
    *(".env", ".env.*", ".env-*", ".env_*", "*.env", ".envrc", ".flaskenv", ".dev.vars"),
    *(".netrc", "_netrc", ".npmrc", ".yarnrc*", ".pypirc", ".pgpass", ".my.cnf", ".htpasswd", ".git-credentials"),
    *(".s3cfg", ".boto", ".dockercfg", "kubeconfig", "*.kubeconfig", ".vault*", "*_history", "*.ovpn"),
    *("id_rsa*", "id_dsa*", "id_ecdsa*", "id_ed25519*", "*.key", "*.p12", "*.pfx", "*.p8", "*.ppk", "*.jks"),
    *("*.keystore", "*.keytab", "*.kdbx", "*.tfvars", "*.tfvars.json", "*.tfstate", "*.tfstate.*"),
)
_FOLDERS = {".ssh", ".aws", ".azure", ".gnupg", ".kube", ".docker", ".gcloud", ".secrets"}
_SECRET_WORD = re.compile(
    r"(^|[._ -])(secrets?|credentials?|passwords?|api[_-]?keys?|service[_-]?account)($|[._ -])|(^|[._-])token(\.\w+)?$"
)
_SETTINGS_SUFFIXES = {"", ".txt", ".json", ".yaml", ".yml", ".toml", ".ini", ".cfg", ".conf", ".properties", ".local"}
_CODE_SUFFIXES = {
    *(".c", ".h", ".cc", ".cpp", ".cxx", ".hh", ".hpp", ".hxx", ".inc", ".inl", ".ipp", ".s", ".f", ".f90"),
    *(".cmake", ".mk", ".in", ".py"),
}
_SETTING = re.compile(r"""(?m)(?:^[- \t]*(?:export\s+)?|[{,] *)["']?([\w.-]+)["']?[ \t]*[:=][ \t]*["']?([^\s"',]*)""")
_PYTHON_SETTING = re.compile(r"""(?m)^([A-Z_\d]+) *= *["']([^\s"']*)""")
_NO_VALUE = re.compile(r"[$`<{\[(%].*|true|false|null|none|yes|no|read|write|inherit|\d{1,4}|.{0,2}", re.IGNORECASE)
_ORDINARY_IN_DATA = re.compile(r"(?i:key|token|pass)|[a-z0-9_.-]*(key|token|pass)[\d_]*")
_OF_AN_ACCOUNT = re.compile(r"api|access|auth|secret|private|licen[sc]e|client|refresh|deploy|user|admin|db|git|ssh")
_MOST_READ = 1 << 20


def private_files(files: Mapping[str, Content], passed: Iterable[Passed]) -> dict[str, str]:
    """Map the name of each file that must stay out of a bundle to the reason.

    If either a symbolic link or its target is private, both stay out.
    """
    values = {os.fsencode(text): each.name for each in passed if each.secret for text in each.texts_to_mask}
    found = {name: why for name, content in files.items() if (why := _why_private(name, content, values))}
    for name, content in files.items():
        if isinstance(content, Link):
            target = posixpath.normpath(posixpath.join(posixpath.dirname(name), content.target))
            if target in found:
                found.setdefault(name, found[target])
            elif name in found and target in files:
                found[target] = f"{PurePosixPath(name).name} leads to it"
    return dict(sorted(found.items()))


def _why_private(name: str, content: Content, values: Mapping[bytes, str]) -> str:
    path = PurePosixPath(name.lower())
    is_code = path.suffix in _CODE_SUFFIXES or path.name in ("makefile", "cmakelists.txt")
    if _FOLDERS.intersection(path.parts) or (matches(path.name, _NAMES) and not is_code):
        return "by its name"
    is_settings = path.suffix in _SETTINGS_SUFFIXES and not is_code
    if is_settings and (_SECRET_WORD.search(path.name) or "secrets" in path.parts):
        return "by its name"
    if not isinstance(content, Path) or not content.is_file():
        return ""
    with content.open("rb") as file:
        data = file.read(_MOST_READ)
    if held := next((variable for value, variable in values.items() if value in data), ""):
        return f"it has the value of {held}"
    if KEY_OR_TOKEN.search(data):
        return "it has a private key or an access token"
    if (is_settings or path.suffix in (".sh", ".py")) and b"\0" not in data:
        for setting, value in (_PYTHON_SETTING if path.suffix == ".py" else _SETTING).findall(
            data.decode(errors="replace")
        ):
            # Test vectors have names such as `derive_key`, and a parser's data such as `next_token`.
            is_plain_word = bool(_ORDINARY_IN_DATA.fullmatch(setting)) and not _OF_AN_ACCOUNT.search(setting)
            if not is_plain_word and not _NO_VALUE.fullmatch(value) and looks_secret(setting, value):
                return f"it sets {setting}"
    return ""
