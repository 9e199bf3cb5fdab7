"""What all the sections of a matrix file have in common."""

from collections.abc import Collection
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, model_validator

from xrun.errors import did_you_mean
from xrun.matrix import fields as f


class KeyMistake(ValueError):
    """A mistake that belongs to one key of the mapping being checked."""

    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.key = key


def check_keys(data: dict[str, Any], known: Collection[str]) -> None:
    for name, value in data.items():
        if name in ("password", "passphrase"):
            raise f.SecretError("a password does not belong in a matrix. Use a key file or an agent.")
        if name not in known:
            hint = did_you_mean(name, known)
            if value is None and ("=" in name or name.startswith("-")):
                hint = "Inside {braces}, a value that has a comma needs quotes."
            elif ":" in name:
                hint = "YAML needs a space after the colon."
            raise KeyMistake(name, f"unknown key '{name}'. {hint}")


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True, defer_build=True)

    def __hash__(self) -> int:
        """Hash by `repr`. Sections are keys for `Session.once`, and pydantic's own hash fails on a dict field."""
        return hash(repr(self))

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        """Reject unknown keys. A key that is left blank counts as absent, and a blank section as an empty one."""
        if not isinstance(data, dict):
            return {} if data is None else data
        check_keys(data, cls.model_fields)
        return {name: value for name, value in data.items() if value is not None}


class Flagged(Section):
    flags: f.FlagList = ()
    """Flags for every language, and for the link."""
    cflags: f.FlagList = ()
    """Flags for C only."""
    cxxflags: f.FlagList = ()
    """Flags for C++ only."""
    fflags: f.FlagList = ()
    """Flags for Fortran only."""
    ldflags: f.FlagList = ()
    """Flags for the link only."""
    env: f.Environment = Field(default_factory=dict)
    """Environment variables."""
    pass_env: f.VariableGlobs = ()
    """Names or globs of the caller's variables that builds and tests are given. The values are never stored."""


FLAG_KEYS = tuple(name for name in Flagged.model_fields if name.endswith("flags"))
