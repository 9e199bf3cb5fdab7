"""Loads a matrix file into its cells. A fault in the file raises a `Mistake` that names its line."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from xrun.errors import Mistake, did_you_mean
from xrun.globs import matches
from xrun.matrix.blanks import blank_keys
from xrun.matrix.cells import Cell, Matrix, is_excluded, with_shared_builds
from xrun.matrix.document import Document, Where, parse, read_text
from xrun.matrix.fields import SecretError, split_names
from xrun.matrix.model import (
    BUILT_IN_PROFILES,
    Exclude,
    MatrixFile,
    Override,
    Profile,
    Suite,
)
from xrun.matrix.secrets import callers_values, secrets_under_env
from xrun.matrix.sections import KeyMistake
from xrun.matrix.target_keys import BACKENDS, Target
from xrun.matrix.targets import complete_targets
from xrun.platforms.arch import host_arch

MAX_CELLS = 512
_PER_TARGET = {"ssh": "ssh:", "vm": "backend: vm"}
"""The backends that only a target itself can choose, each with the key that does so."""

_WANTED = {
    "model_type": "a mapping of keys to values",
    "dict_type": "a mapping of names to values",
    "tuple_type": "a value or a list",
    "string_type": "a single value",
    "path_type": "a path",
    "int_type": "a whole number",
    "float_type": "a number",
    "bool_type": "true or false",
}
"""What a value must be, by the type of pydantic's error. `int_parsing` is looked up as `int_type`, and so on."""


def read_matrix(path: Path, kinds: list[type[Suite]], backend: str, text: str | None) -> Matrix:
    """Read and validate a matrix file, whose suites may be of these kinds.

    `backend` is used for the targets whose backend is `auto`. If `text` is given, it is used in place of the file's
    content, which is how a stored run is repeated.
    """
    if backend not in (choices := [name for name in BACKENDS if name not in _PER_TARGET]):
        hint = f"Give a target `{_PER_TARGET[backend]}` instead." if backend in _PER_TARGET else ""
        hint = hint or did_you_mean(backend, choices)
        raise Mistake(f"--backend is {', '.join(choices[:-1])} or {choices[-1]}, not '{backend}'. {hint}")
    document = parse(str(path), read_text(path) if text is None else text)
    path = path.parent.resolve() / path.name
    data = _sections(document)
    try:
        spec = MatrixFile.model_validate(data, context={"folder": path.parent, "kinds": kinds})
    except ValidationError as error:
        raise _first_mistake(document, error) from None
    targets, listed_as = complete_targets(document, spec.targets)
    if (count := len(targets) * len(spec.profiles)) > MAX_CELLS:
        raise document.mistake(("targets",), f"this makes {count} cells, and the limit is {MAX_CELLS}")
    profiles = {name: _profile(document, name, profile) for name, profile in spec.profiles.items()}

    def cross(chosen: dict[str, Target]) -> list[Cell]:
        return [
            Cell(
                target_name=name,
                profile_name=profile_name,
                target=target,
                profile=profile,
                docker=spec.docker,
                matrix_folder=path.parent,
                listed_as=listed_as.get(name, ""),
            )
            for name, target in chosen.items()
            for profile_name, profile in profiles.items()
        ]

    def kept(cells: list[Cell]) -> list[Cell]:
        return [cell for cell in cells if not all(is_excluded(spec.exclude, cell, suite) for suite in spec.suites)]

    everything = cross(targets)
    if everything and not kept(everything):
        raise document.mistake(("exclude",), "`exclude` leaves nothing to run")
    # A `reference` that names a vulkan cell is only for shaders.
    on_cpu = None if _cell_named(spec.reference, [c for c in everything if c.is_vulkan]) else spec.reference
    wants_host = on_cpu.startswith("host") if on_cpu else not any(c.is_like_host for c in kept(everything))
    if wants_host and "host" not in targets and (host := host_arch()):
        added = cross({"host": Target(arch=host.name)})
        everything = [replace(cell, is_added=not on_cpu) for cell in added] + everything
    _check_rules(document, spec, everything)
    passed, secrets = callers_values(spec, document.text), secrets_under_env(spec)
    cells = [replace(cell.with_default_backend(backend), passed=passed, secrets=secrets) for cell in kept(everything)]
    cells = with_shared_builds(cells)
    devices = [cell for cell in cells if cell.is_vulkan]
    named = _reference(document, spec.reference, cells)
    return Matrix(
        path=path,
        text=document.text,
        cells=tuple(cells),
        reference=_reference(document, None, cells) if named.is_vulkan else named,
        shader_reference=named if named.is_vulkan else next(iter(devices), None),
        suites={
            name: suite.model_copy(update={"allow": suite.allow + spec.allow}) for name, suite in spec.suites.items()
        },
        exclude=spec.exclude,
        known=tuple((document.line(("known", index)), entry) for index, entry in enumerate(spec.known)),
        strict=spec.strict,
        allow=spec.allow,
        blank_keys=blank_keys(document, data["suites"]),
    )


def _sections(document: Document) -> dict[str, Any]:
    """The top-level keys that xrun reads, with `targets`, `profiles` and `suites` each turned into a mapping."""
    if not isinstance(document.data, dict):
        raise document.mistake((), "a matrix is a mapping, such as `targets: [x86_64, aarch64, s390x]`")
    data = {name: value for name, value in document.data.items() if not name.startswith(("x-", "."))}
    data.setdefault("suites", "bundled")
    for section in ("targets", "profiles", "suites"):
        if section in data:
            data[section] = _by_name(document, section, data[section])
    return data


def _by_name(document: Document, section: str, value: Any) -> Any:
    """Turn a section into a mapping. It may be written as a mapping, one name, or a list of names and mappings."""
    if not value:
        raise document.mistake((section,), f"`{section}` is empty")
    if isinstance(value, dict):
        return value
    named: dict[str, Any] = {}
    for index, item in enumerate(split_names(value)):
        if not isinstance(item, str | dict):
            raise document.mistake((section, index), f"an item of `{section}` must be a name")
        for name, body in (item if isinstance(item, dict) else {item: None}).items():
            if name in named:
                raise document.mistake((section, index), f"duplicate name '{name}' in `{section}`")
            named[name] = {"kernels": "bundled"} if (section, name, body) == ("suites", "bundled", None) else body
            document.lines[section, name] = document.line((section, index))
            for where, line in list(document.lines.items()):
                if where[:3] == (section, index, name):
                    document.lines[(section, *where[2:])] = line
    return named


def _first_mistake(document: Document, error: ValidationError) -> Mistake:
    """Of pydantic's errors, describe the one that comes first in the file."""
    found = []
    for detail in error.errors():
        where: Where = tuple(part for part in detail["loc"] if part != "[key]")
        # The file may have a single item where the model has a list, so try the location without the index 0.
        if where and where not in document.lines:
            shorter = tuple(part for part in where if part != 0)
            where = shorter if shorter in document.lines else where
        name = next((part for part in reversed(where) if isinstance(part, str)), "")
        cause = detail.get("ctx", {}).get("error")
        given = f", not '{detail['input']}'" if isinstance(detail["input"], str) else ""
        if isinstance(cause, KeyMistake):
            where = (*where, cause.key)
        if cause is not None:
            message = str(cause)
        elif detail["type"] == "missing":
            message = f"`{name}` is missing"
        elif wanted := _WANTED.get(detail["type"].replace("_parsing", "_type")):
            message = f"`{name}` must be {wanted}{given}"
        else:
            message = f"`{name}` {detail['msg'].partition(' ')[2]}{given}"
        found.append((document.line(where), message, not isinstance(cause, SecretError)))
    line, message, quote = min(found)
    return document.mistake(line, message, quote=quote and all(each[2] for each in found))


def _profile(document: Document, name: str, profile: Profile) -> Profile:
    if name.lower() not in BUILT_IN_PROFILES and not profile.model_fields_set:
        cause = f"unknown profile '{name}'. {did_you_mean(name, BUILT_IN_PROFILES)} One of your own needs `flags`."
        raise document.mistake(("profiles", name), cause)
    return profile.model_copy(update={"flags": BUILT_IN_PROFILES.get(name.lower(), ()) + profile.flags})


def _check_rules(document: Document, spec: MatrixFile, cells: list[Cell]) -> None:
    """Reject a glob in `exclude` or `overrides` that matches nothing, as it is most likely misspelt.

    Otherwise its rule would silently have no effect.
    """
    names = {"target": [cell.target_name for cell in cells], "profile": list(spec.profiles), "suite": list(spec.suites)}

    def matches_any(key: str, glob: str) -> bool:
        if key == "target":  # a target also matches the aliases of its architecture
            return any(cell.is_named((glob,)) for cell in cells)
        return any(matches(name, [glob]) for name in names[key])

    rules: list[tuple[str, Where, Exclude | Override]]
    rules = [("exclude", ("exclude", index), rule) for index, rule in enumerate(spec.exclude)]
    for name, suite in spec.suites.items():
        rules += [("override", ("suites", name, "overrides", i), rule) for i, rule in enumerate(suite.overrides)]
    for kind, where, rule in rules:
        for key, valid in names.items():
            for glob in getattr(rule, key, ()):
                if not matches_any(key, glob):
                    cause = f"this {kind} matches nothing: there is no {key} '{glob}'. {did_you_mean(glob, valid)}"
                    raise document.mistake((*where, key), cause)


def _cell_named(name: str | None, cells: list[Cell]) -> Cell | None:
    """The first cell that TARGET or TARGET/PROFILE matches."""
    target, _, profile = (name or "").partition("/")
    return next((cell for cell in cells if name and cell.is_named((target,), (profile or "*",))), None)


def _reference(document: Document, name: str | None, cells: list[Cell]) -> Cell:
    if name is None:
        if native := next((cell for cell in cells if cell.is_like_host), None):
            return native
        raise document.mistake(("targets",), "no cell runs natively on this host, so `reference` must name one")
    if chosen := _cell_named(name, cells):
        return chosen
    cause = f"the reference '{name}' is not a cell. {did_you_mean(name, [cell.name for cell in cells])}"
    raise document.mistake(("reference",), cause)
