"""The matrix keys of a pytest suite."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from packaging.requirements import InvalidRequirement, Requirement
from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, WithJsonSchema, model_validator

from xrun.matrix import fields as f
from xrun.matrix.model import Override
from xrun.matrix.sections import KeyMistake
from xrun.suites.project.settings import PrintingSuite, ProjectKeys

SDIST_SUFFIXES = (".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".zip")
_SCALAR = {"type": ["string", "number", "boolean"]}
_ONE_OR_MANY = {"anyOf": [_SCALAR, {"type": "array", "items": _SCALAR}]}


def _project(value: Path, info: ValidationInfo) -> Path:
    if value.suffix == ".whl":
        raise ValueError("`install` builds a folder or an sdist. Name a wheel under `wheels`.")
    if value.name.endswith(SDIST_SUFFIXES):
        return f.existing("file")(value, info)
    path = f.existing("folder")(value, info)
    if not (path / "pyproject.toml").is_file() and not (path / "setup.py").is_file():
        raise ValueError(f"{path} has neither pyproject.toml nor setup.py")
    return path


def _requirement(value: Any) -> Any:
    if isinstance(value, str):
        try:
            Requirement(value)
        except InvalidRequirement:
            hint = " In a [list], one that has a comma needs quotes." if value.startswith(("<", ">", "!")) else ""
            raise ValueError(f"{value!r} is not a requirement such as numpy or numpy==1.26.4.{hint}") from None
    return value


def _wheel(value: Any, info: ValidationInfo) -> Any:
    is_file = isinstance(value, str) and value.endswith(".whl") and "://" not in value
    return f.existing("file")(Path(value), info) if is_file else _requirement(value)


def _version(value: Any) -> Any:
    if not re.fullmatch(r"3\.\d\d", str(value)):
        raise ValueError(f'{value} is not a version of Python such as "3.13". Write it in quotes, with two parts.')
    return str(value)


def _lists(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: f.listed("" if each is None else each) for name, each in value.items()}
    return value


_Requirements = Annotated[f.OneOrMany[Annotated[str, BeforeValidator(_requirement)]], WithJsonSchema(_ONE_OR_MANY)]
_Wheels = Annotated[f.OneOrMany[Annotated[str | Path, BeforeValidator(_wheel)]], WithJsonSchema(_ONE_OR_MANY)]
_Settings = Annotated[
    dict[str, tuple[str, ...]],
    BeforeValidator(_lists),
    WithJsonSchema({"type": "object", "additionalProperties": _ONE_OR_MANY}),
]


class PytestKeys(ProjectKeys):
    """The keys that an override may have too."""

    python: Annotated[str, BeforeValidator(_version)] | None = None
    """The version of Python, such as "3.13". The cell gets its tools from the Debian release that has it."""
    wheels: _Wheels = ()
    """Requirements or wheel files. They are fetched for the target, with what they depend on."""
    args: f.Words = ()
    """Further arguments for pytest."""
    build_requires: _Requirements = ()
    """Build requirements that are added to the project's own, or replace those of the same name."""
    config_settings: _Settings = Field(default_factory=dict)
    """Settings for the build backend, as pip's --config-settings gives them."""


class PytestOverride(PytestKeys, Override):
    """Changes to a pytest suite in some cells. Lists and `env` add up; other keys replace."""


class PytestSuite(PytestKeys, PrintingSuite):
    """Python tests, each of which is a case."""

    kind = marker = "pytest"

    pytest: f.Words
    """The folders or files of the tests, or `--pyargs NAME`."""
    install: Annotated[Path, AfterValidator(_project)] | None = None
    """A folder or an sdist, which is built for the target."""
    dependencies: bool = True
    """Whether to fetch what the installed project depends on."""
    compare: Literal["status", "stdout", "arrays"] | None = None
    """What is compared beside each test's own verdict: its stdout, or what it passes to numpy.testing."""
    parallel: Annotated[
        Annotated[Literal["files", "tests"] | bool, Field(union_mode="left_to_right")],
        BeforeValidator(f.one_of("value", ("true", "false", "files", "tests", "yes", "no", "on", "off"))),
    ] = True
    """What several processes may share: whole `files`, any `tests`, or by default files and a test's parameters."""
    overrides: f.OneOrMany[PytestOverride] = ()

    @property
    def builds(self) -> bool:
        return self.install is not None

    @property
    def runs_installed_tests(self) -> bool:
        return "--pyargs" in (*self.pytest, *self.args)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not self.pytest:
            raise KeyMistake("pytest", "`pytest` is empty; name the folder of the tests")
        for key in ("build_requires", "config_settings"):
            if not self.install and any(getattr(part, key) for part in (self, *self.overrides)):
                raise KeyMistake(key, f"`{key}` is for the build, and this suite has no `install`")
        if self.tolerance and self.compare not in ("arrays", "stdout"):
            raise KeyMistake("tolerance", "a `tolerance` has no effect on a test's own verdict. Add `compare: arrays`.")
        return self
