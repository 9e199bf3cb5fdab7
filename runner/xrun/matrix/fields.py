"""The kinds of value in a matrix file, each in all the forms that people write it."""

import re
import shlex
from collections.abc import Callable, Collection
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BeforeValidator, ByteSize, Field, ValidationInfo, WithJsonSchema, WrapValidator

from xrun.errors import did_you_mean, near_miss
from xrun.platforms.arch import FEATURES, SPELLINGS, find_arch, host_arch
from xrun.platforms.releases import HOST, RELEASES
from xrun.warning_kinds import ADVICE, WarningKind

_SCALAR = {"type": ["string", "number", "boolean"]}
_ONE_OR_MANY = WithJsonSchema({"anyOf": [_SCALAR, {"type": "array", "items": _SCALAR}]})
_LANE_COUNTS = (1, 2, 4, 8, 16, 32, 64, 128)


def listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def split_words(value: Any) -> Any:
    """Split a string as a shell would. An item of a list stays one word, unless it consists only of several flags."""
    if isinstance(value, str):
        try:
            return shlex.split(value)
        except ValueError as error:
            raise ValueError(f"cannot split {value!r} into words: {str(error).lower()}") from None
    if not isinstance(value, list | tuple) or not all(isinstance(item, str) for item in value):
        return value
    return [word for item in value for word in (item.split() if re.fullmatch(r"(-[^\s'\"]+\s*)+", item) else [item])]


def _whole_flags(flags: tuple[str, ...]) -> tuple[str, ...]:
    """Reject a flag that YAML has split at a comma, as in `[-Wl,-z]` or `[-fsanitize=address,undefined]`."""
    for flag, after in pairwise((*flags, "-")):
        is_bare_word = after.replace("-", "").isalpha() and not after.startswith("-")
        if flag in ("-Wl", "-Wa", "-Wp") or (re.match(r"-[fm][\w-]+=", flag) and is_bare_word):
            raise ValueError(f"in a [list], YAML splits at the comma after '{flag}'. Put the whole flag in quotes.")
    return flags


def split_names(value: Any) -> Any:
    """Split a string at commas and spaces. Any other value is returned unchanged."""
    return value.replace(",", " ").split() if isinstance(value, str) else value


def one_of(what: str, names: Collection[str]) -> Callable[[Any], Any]:
    def check(value: Any) -> Any:
        if isinstance(value, str) and value.lower() not in names:
            raise ValueError(f"unknown {what} '{value}'. {did_you_mean(value, names)}")
        return value.lower() if isinstance(value, str) else value

    return check


def arch_name(spelling: str) -> str:
    arch = host_arch() if spelling.lower() == "host" else find_arch(spelling)
    if arch is None:
        raise ValueError(f"unknown architecture '{spelling}'. {did_you_mean(spelling, SPELLINGS)}")
    return arch.name


def _matching(pattern: str, what: str) -> AfterValidator:
    def check(value: str) -> str:
        if not re.fullmatch(pattern, value):
            raise ValueError(f"{value!r} is not {what}")
        return value

    return AfterValidator(check)


def _regex(value: str) -> str:
    try:
        re.compile(value)
    except (re.error, OverflowError) as error:
        raise ValueError(f"{value!r} is not a regular expression: {error}") from None
    return value


def beside_matrix(value: Path | str, info: ValidationInfo) -> Path:
    """Make a path absolute. A relative one is taken to start at the matrix file's folder."""
    try:
        return Path((info.context or {}).get("folder", "."), Path(value).expanduser()).resolve()
    except (RuntimeError, OSError) as error:
        raise ValueError(f"cannot find {value}: {error}") from None


def existing(kind: str) -> Callable[[Path, ValidationInfo], Path]:
    def check(value: Path, info: ValidationInfo) -> Path:
        path = beside_matrix(value, info)
        try:
            if path.is_dir() if kind == "folder" else path.is_file():
                return path
            nearby = [each.name for each in path.parent.iterdir()] if path.parent.is_dir() else []
        except OSError as error:
            raise ValueError(f"cannot read {path}: {error.strerror}") from None
        hint = near_miss(path.name, [name for name in nearby if name != path.name])
        raise ValueError(f"there is no {kind} {path}. {hint}".rstrip())

    return check


def _no_password(address: str) -> str:
    if ":" in address.removeprefix("ssh://").rpartition("@")[0]:
        raise SecretError("a password does not belong in a matrix. Use a key file or an agent.")
    return address


class SecretError(ValueError):
    """A mistake whose line must not be shown in the error message, because it holds a password."""


def _size(value: Any, parse: Callable[[Any], ByteSize]) -> ByteSize:
    """Parse a size of at least 1 MiB. A bare number means bytes, so a smaller one most likely lacks its unit."""
    with suppress(ValueError, OverflowError):
        if (size := parse(value)) >= 1 << 20:
            return size
    raise ValueError(f"{value!r} is not a size of at least 1MiB. Write it with its unit, such as 512MiB or 8GiB.")


def _one_or_list(parse: Callable[[str], object], split: Callable[[Any], Any] = split_names) -> BeforeValidator:
    """Parse a key for which a list makes one target of each value. Only a list gives a tuple."""

    def check(value: Any, info: ValidationInfo) -> object:
        given = listed(split(value))
        if not given or not all(isinstance(each, str | int) for each in given):
            raise ValueError(f"`{info.field_name}` must be one value, or a list of them")
        values = tuple(dict.fromkeys(parse(str(each).strip()) for each in given))
        return values if isinstance(value, list | tuple) or len(values) > 1 else values[0]

    return BeforeValidator(check)


def _lane_count(text: str) -> int:
    if text not in map(str, _LANE_COUNTS):
        raise ValueError(f"`subgroup` is a number of lanes, or a list of them: a power of two up to {_LANE_COUNTS[-1]}")
    return int(text)


def _vector_length(text: str) -> int:
    if not re.fullmatch(r"[1-9][0-9]{0,5}", text):
        raise ValueError(f"`vector_bits` is a number of bits such as 256, or a list of them, not '{text}'")
    return int(text)


def _page_size(value: Any) -> int:
    if not (found := re.fullmatch(r"(?i)([1-9][0-9]{0,8})(k(?:i?b)?)?", str(value))):
        raise ValueError(f"`page_size` is a size such as 16384 or 16K, not '{value}'")
    return int(found[1]) * (1024 if found[2] else 1)


def _cpu_model(text: str) -> str:
    if re.match(r"[+-]|[^,]*=", text) and not text.startswith("model="):
        raise ValueError(f"'{text}' is an option, not a CPU. In a [list], put a model and its options in quotes.")
    return text


def _release(text: str) -> str:
    name = {other: name for name, other in RELEASES.items()}.get(text.lower(), text.lower())
    if name not in (names := [*RELEASES, HOST]):
        raise ValueError(f"unknown Debian release '{text}'. {did_you_mean(text, names)}")
    return name


def _environment(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: "" if text is None else text for name, text in value.items()}
    pairs = listed(value)
    if all(isinstance(pair, str) and "=" in pair for pair in pairs):
        return dict(pair.split("=", 1) for pair in pairs)
    return value


T = TypeVar("T")
OneOrMany = Annotated[tuple[T, ...], BeforeValidator(listed)]
Words = Annotated[tuple[str, ...], BeforeValidator(split_words), _ONE_OR_MANY]
FlagList = Annotated[Words, AfterValidator(_whole_flags)]
Globs = Annotated[OneOrMany[str], _ONE_OR_MANY]
Regex = Annotated[str, AfterValidator(_regex)]
Regexes = Annotated[OneOrMany[Regex], _ONE_OR_MANY]
_NamesOf = Annotated[tuple[T, ...], BeforeValidator(split_names), _ONE_OR_MANY]
"""A list, or one string with commas or spaces between the names."""
Names = _NamesOf[str]
Features = _NamesOf[Annotated[str, BeforeValidator(one_of("CPU feature", FEATURES))]]
Packages = _NamesOf[Annotated[str, _matching(r"[a-z0-9][a-z0-9+.-]+(=[\w.:~+-]+)?", "a Debian package name")]]
ArchName = Annotated[str, AfterValidator(arch_name), WithJsonSchema({"type": "string", "examples": list(SPELLINGS)})]
Name = Annotated[str, _matching(r"\w[\w.+-]{0,63}", "a name: use up to 64 letters, digits and the signs _ . + -")]
Image = Annotated[str, _matching(r"[A-Za-z0-9][\w./:@-]*", "the name of a container image")]
Address = Annotated[
    str,
    AfterValidator(_no_password),
    _matching(r"(ssh://)?[\w\[:][\w.@:\[\]%-]*(,[\w\[][\w.@:\[\]%-]*)*", "an SSH address such as user@host:22"),
]
VariableName = Annotated[str, _matching(r"[A-Za-z_][A-Za-z0-9_]*", "the name of an environment variable")]
VariableGlobs = _NamesOf[
    Annotated[str, _matching(r"[A-Za-z_*?][A-Za-z0-9_*?]*", "the name of an environment variable")]
]
Allowed = _NamesOf[Annotated[str, BeforeValidator(one_of("warning", list(map(str, WarningKind))))]]
GapKind = Annotated[str, BeforeValidator(one_of("gap", [str(kind) for kind in WarningKind if kind not in ADVICE]))]
Size = Annotated[ByteSize, WrapValidator(_size)]
Environment = Annotated[
    dict[VariableName, str],
    BeforeValidator(_environment),
    WithJsonSchema({"type": ["object", "array"], "additionalProperties": _SCALAR}),
]
LaneCounts = Annotated[int | tuple[int, ...], _one_or_list(_lane_count)]
VectorLengths = Annotated[int | tuple[int, ...], _one_or_list(_vector_length)]
PageSize = Annotated[int, BeforeValidator(_page_size), WithJsonSchema({"type": ["integer", "string"]})]
PageSizes = Annotated[int | tuple[int, ...], _one_or_list(_page_size), _ONE_OR_MANY]
CpuModels = Annotated[str | tuple[str, ...], _one_or_list(_cpu_model, split=listed)]
Releases = Annotated[str | tuple[str, ...], _one_or_list(_release), _ONE_OR_MANY]
Seconds = Annotated[float, Field(gt=0, le=7 * 86400, allow_inf_nan=False)]
AnyPath = Annotated[Path, AfterValidator(beside_matrix)]
Folder = Annotated[Path, AfterValidator(existing("folder"))]
File = Annotated[Path, AfterValidator(existing("file"))]
