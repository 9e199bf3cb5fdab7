"""The one way in which xrun calls git."""

import os
from pathlib import Path, PurePosixPath

from xrun.machines.base import Command, Finished, Machine

_SETTINGS = ("safe.directory=*", "core.fsmonitor=", "core.hooksPath=/dev/null", "protocol.file.allow=always")
_OF_THE_INSTALLATION = ("GIT_EXEC_PATH", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "XDG_CONFIG_HOME")


def git(machine: Machine, folder: Path, *arguments: object) -> Finished:
    """Run git in the repository around a folder, with no hooks, and without refreshing that repository's index.

    Git gives its aliases and hooks variables such as GIT_DIR, which would send the command to another repository. So it
    gets the same clean environment as a build does.
    """
    options = [word for setting in _SETTINGS for word in ("-c", setting)]
    env = {name: os.environ[name] for name in _OF_THE_INSTALLATION if name in os.environ}
    argv = ["git", "--no-optional-locks", *options, *map(str, arguments)]
    return machine.run(Command(argv, PurePosixPath(folder), env, slots=0), limit=1 << 28)


def git_output(machine: Machine, folder: Path, *arguments: object) -> str | None:
    """What git prints, or None if it fails."""
    done = git(machine, folder, *arguments)
    return os.fsdecode(done.stdout.data) if done.ending.ok else None
