"""The matrix keys of a command suite."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from xrun.matrix import fields as f
from xrun.matrix.model import Override
from xrun.matrix.sections import KeyMistake
from xrun.suites.project.settings import ProjectKeys, ProjectSuite


def _commands(value: Any) -> Any:
    return {"run": value} if isinstance(value, str) else value


def _script(value: Any) -> Any:
    return "\n".join(value) if isinstance(value, list) and all(isinstance(line, str) for line in value) else value


_Script = Annotated[str, BeforeValidator(_script, json_schema_input_type=str | list[str])]
_Commands = Annotated[dict[str, str], BeforeValidator(_commands, json_schema_input_type=str | dict[str, str])]


class CommandKeys(ProjectKeys):
    """The keys that an override may have too."""

    configure: _Script = ""
    """A shell script that runs before `build`. An incremental suite repeats it only if what it read has changed."""
    build: _Script = ""
    """A shell script that builds the programs with $CC, $CXX, $CFLAGS and the like."""
    run: _Commands = Field(default_factory=dict)
    """A shell command, or a mapping from case names to commands."""


class CommandOverride(CommandKeys, Override):
    """Changes to a command suite in some cells. Lists and `env` add up; other keys replace."""


class CommandSuite(CommandKeys, ProjectSuite):
    """Shell commands, each of which is a case, and a script that builds their programs."""

    kind, marker = "command", "run"
    starts_in_source = True

    incremental: bool = False
    """Whether `build` can be run again in a folder that it has built in, as `make` can. If so, the build is kept."""
    overrides: f.OneOrMany[CommandOverride] = ()

    @property
    def builds(self) -> bool:
        return bool(self.build or self.configure)

    @model_validator(mode="after")
    def _no_empty_command(self) -> Self:
        if any(not command.strip() for command in self.run.values()):
            raise KeyMistake("run", "a command is empty")
        return self
