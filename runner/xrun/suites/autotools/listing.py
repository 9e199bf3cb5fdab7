"""What the Makefiles of a configured Autotools project say about `make check`. list_tests.sh asks make for it."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import PurePosixPath
from posixpath import normpath

from xrun.build.workspace import BuildWorkspace
from xrun.suites.autotools.rules import is_automakes_driver
from xrun.suites.base import JobContext
from xrun.suites.project.steps import ask

RULES, LISTER = "tests.mk", "list_tests.sh"
_LIST = 'export XRUN_LIST="$0"; sh "$0" environment && sh "$0" folder .'
"""It prints the environment before make starts too, so that the difference is what the Makefiles export."""
_SET_BY_TOOLS = re.compile(r"(GNU)?MAKE\w*|MFLAGS|(OLD)?PWD|SHLVL|_|XRUN_\w+|xrun_\w+|.*\W.*")
"""The variables that make, the shell and xrun set for themselves, and names that a shell cannot set."""


@dataclass
class Scope:
    """What a recipe sees under `make check`, or what one of the makes that it takes is started with."""

    variables: dict[str, str] = field(default_factory=lambda: defaultdict(str))
    arguments: list[str] = field(default_factory=list)
    environment: dict[str, str] = field(default_factory=dict)
    exports: list[str] = field(default_factory=list)
    """What make has changed in that environment, as ENVIRONMENT_MODIFICATION entries."""


@dataclass
class Folder:
    """One of the project's folders that has a Makefile."""

    name: str
    """Its path from the project's top folder."""
    path: PurePosixPath
    makefile: str = ""
    scope: Scope = field(default_factory=Scope)
    """It has the variables that say which tests and programs there are."""
    makes: dict[str, Scope] = field(default_factory=dict)
    """How each make is started in the folder, by its goal. The first has the goal `xrun-walk`."""
    test_scopes: dict[str, Scope] = field(default_factory=dict)
    """That of each test's .log target. Under Automake's option serial-tests, `check-TESTS` has the only one."""
    rules: dict[str, list[str]] = field(default_factory=dict)
    """The prerequisites of each target and pattern."""
    recipes: dict[str, str] = field(default_factory=dict)
    """For those that have a recipe, who wrote it: `automake` or `project`."""
    with_variables: set[str] = field(default_factory=set)
    """The targets that have variables of their own."""
    calls: list[str] = field(default_factory=list)
    """The targets that the recipe of `check-am` names."""
    plain_drivers: set[str] = field(default_factory=set)
    """The commands under LOG_DRIVER that only start Automake's own test-driver."""

    def words(self, variable: str) -> list[str]:
        return self.scope.variables[variable].split()

    @property
    def is_automakes(self) -> bool:
        return bool(self.words("am__cd"))

    def has_own_recipe(self, target: str) -> bool:
        return self.recipes.get(target) == "project"

    @cached_property
    def own_patterns(self) -> list[str]:
        return [name for name in self.recipes if "%" in name and name.endswith(".log") and self.has_own_recipe(name)]

    @cached_property
    def needed_by_all(self) -> list[str]:
        """What the project has added to the prerequisites of `check-TESTS`, and the programs that `check` needs.

        Automake itself lists all the tests there in old versions, and all the programs in newer ones.
        """
        from_automake = {*self.words("check_PROGRAMS"), *self.words("TESTS"), *self.words("xrun_support")}
        outer = (name for rule in ("check", "check-am") for name in self.rules.get(rule, []) if name in self.programs)
        return [name for name in (*outer, *self.rules.get("check-TESTS", [])) if name not in from_automake]

    @cached_property
    def programs(self) -> set[str]:
        variables = [variable for variable in self.scope.variables if variable.endswith("_PROGRAMS")]
        return {name for variable in variables for name in self.words(variable)}


def list_folders(context: JobContext, workspace: BuildWorkspace, top: PurePosixPath) -> list[Folder]:
    """The folders, in the order in which `make check` runs their tests."""
    printed = ask(context, workspace, ["sh", "-c", _LIST, str(workspace.root / LISTER)], top)
    by_path: dict[str, Folder] = {}
    ordered: dict[str, Folder] = {}
    inherited = scope = Scope()
    for kind, _, text in (line.partition(" ") for line in printed.split("\n")):
        name, _, value = text.partition(" ")
        if kind == "xrun-in":
            name = normpath(f"./{text.removeprefix(next(iter(by_path), text))}")
            folder = by_path.setdefault(text, Folder(name, top / name))
        elif kind == "xrun-makefile":
            folder.makefile = name
        elif kind == "xrun-rule":
            folder.rules.setdefault(name, []).extend(word for word in value.split() if word != "|")
        elif kind == "xrun-recipe":
            folder.recipes[name] = "project" if folder.has_own_recipe(name) else value
        elif kind == "xrun-has-variable":
            folder.with_variables.add(name)
        elif kind == "xrun-calls":
            folder.calls += [word for word in text.split() if word[0] not in "$\\"]
        elif kind == "xrun-target" and name == "xrun-folder":
            scope = ordered.setdefault(folder.name, folder).scope
        elif kind == "xrun-target":
            scope = folder.test_scopes.setdefault(normpath(name), Scope())
        elif kind == "xrun-make":
            scope = folder.makes.setdefault(name, Scope())
        elif kind == "xrun-argument":
            scope.arguments.append(text)
        elif kind == "xrun-variable":
            scope.variables[name] = value.strip()
        elif kind == "xrun-environment":
            scope.environment[name] = value.replace("\x1f", "\n")
    for folder in ordered.values():
        scopes = [*folder.makes.values(), *folder.test_scopes.values()]
        for scope in scopes:
            scope.exports = _exports(scope.environment, inherited.environment)
        drivers = {text for scope in scopes for name, text in scope.variables.items() if name.endswith("LOG_DRIVER")}
        for driver in drivers:
            script = re.fullmatch(r"\S*sh (\S*/test-driver)", driver)
            if script and is_automakes_driver(context.setup.builder.read(folder.path / script[1]) or b""):
                folder.plain_drivers.add(driver)
    return list(ordered.values())


def _exports(environment: dict[str, str], inherited: dict[str, str]) -> list[str]:
    names = sorted(name for name in {*environment, *inherited} if not _SET_BY_TOOLS.fullmatch(name))
    changed = (name for name in names if environment.get(name) != inherited.get(name))
    exports = [_modification(name, environment.get(name), inherited.get(name, "")) for name in changed]
    # This is how the variables of AM_MAKEFLAGS reach a further make.
    _, separator, variables = environment.get("MAKEFLAGS", "").partition(" -- ")
    return [*exports, f"MAKEFLAGS=set:{separator}{variables}"] if variables else exports


def _modification(name: str, value: str | None, inherited: str) -> str:
    """A search path that was extended is extended where the tests run too, which may be another machine."""
    if value is None:
        return f"{name}=unset:"
    if inherited and value.endswith(f":{inherited}"):
        return f"{name}=path_list_prepend:{value.removesuffix(f':{inherited}')}"
    if inherited and value.startswith(f"{inherited}:"):
        return f"{name}=path_list_append:{value.removeprefix(f'{inherited}:')}"
    return f"{name}=set:{value}"
