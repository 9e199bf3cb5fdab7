"""The keys of a matrix file. The JSON Schema for editors is generated from these classes."""

from functools import reduce
from operator import or_
from typing import Annotated, Any, ClassVar, Self

from pydantic import BeforeValidator, Field, TypeAdapter, ValidationInfo, model_validator

from xrun.errors import Mistake
from xrun.matrix import fields as f
from xrun.matrix.sections import Flagged, KeyMistake, Section, check_keys
from xrun.matrix.target_keys import BACKENDS, WrittenTarget
from xrun.platforms.arch import SPELLINGS
from xrun.platforms.platform import LIBCS
from xrun.tolerance import Tolerance

FINDING_NAMES = ("differs", "crashed", "failed", "timeout", "unbuilt")

BUILT_IN_PROFILES = {
    "debug": ("-O0", "-g"),
    "release": ("-O2", "-DNDEBUG"),
    "relassert": ("-O2", "-g"),
    "ubsan": ("-O1", "-g", "-fsanitize=undefined,float-cast-overflow", "-fno-sanitize-recover=all"),
    "asan": ("-O1", "-g", "-fsanitize=address", "-fno-omit-frame-pointer"),
    "tsan": ("-O1", "-g", "-fsanitize=thread"),
    # Some distributions' compilers define _FORTIFY_SOURCE themselves, and warn if it is defined again.
    "hardened": (
        *("-O2", "-g", "-U_FORTIFY_SOURCE", "-D_FORTIFY_SOURCE=3", "-D_GLIBCXX_ASSERTIONS"),
        *("-fstack-protector-strong", "-flto"),
    ),
}


class Bounds(Section):
    """How far an output may lie from its reference."""

    ulp: Annotated[int, Field(ge=0)] | None = None
    """An element passes within this many units in the last place."""
    atol: float | None = None
    """An element passes within atol + rtol * |reference|."""
    rtol: float | None = None
    """An element passes within atol + rtol * |reference|."""
    cosine: float | None = None
    """A floor for the cosine similarity of the whole output."""
    nan_bits: bool = False
    """Whether a NaN's sign and payload count."""

    @property
    def tolerance(self) -> Tolerance:
        return Tolerance(ulp=self.ulp, atol=self.atol, rtol=self.rtol, cosine=self.cosine, nan_bits=self.nan_bits)

    @model_validator(mode="after")
    def _valid(self) -> Self:
        try:
            _ = self.tolerance
        except Mistake as mistake:
            raise KeyMistake(str(mistake).split()[0], str(mistake)) from None
        return self


class Profile(Flagged):
    """How code is built. Flags given to a built-in profile are added to its own."""


class Adjustable(Flagged):
    """The keys that every suite has, and that an override can add to or replace."""

    packages: f.Packages = ()
    """The distribution's libraries for the target's architecture."""
    libs: f.Names = ()
    """Libraries to link, without `-l`."""
    tolerance: Bounds | None = None
    timeout: f.Seconds | None = None
    """The time limit for one case, in seconds."""
    memory: f.Size | None = None
    """The most memory that one case may use, such as 8GiB; by default 4GiB."""


class Override(Adjustable):
    """Changes to a suite in some cells. Lists and `env` add up; other keys replace."""

    target: f.Globs = ("*",)
    profile: f.Globs = ("*",)


class Suite(Adjustable):
    """The keys that every suite has. Each kind of suite adds its own in a subclass; see `suites/kinds.py`."""

    kind: ClassVar[str]
    marker: ClassVar[str]
    """The key that makes a suite one of this kind."""
    starts_in_source: ClassVar[bool] = False
    """Whether the suite has commands of its own, which start in its `source`."""
    may_have_shaders: ClassVar[bool] = False
    """Whether a suite of this kind has anything to do on a `vulkan` target."""

    source: f.Folder | None = None
    """The tree that the suite is built from; by default the matrix file's folder."""
    files: f.Globs = ()
    """The files and folders of that tree to take; by default all that git does not ignore."""
    build_packages: f.Packages = ()
    """The distribution's tools that the build needs."""
    network: bool = False
    """Whether a container has the network while CMake configures, or `build` runs."""
    build_timeout: f.Seconds = 3600
    """The time limit for one build command, in seconds."""
    prebuilt: f.Globs = ()
    """Objects, libraries and programs that come with the tree, and are meant to be tested as they are."""
    allow: f.Allowed = ()
    """The kinds of gap or warning that are expected in this suite."""
    optional: f.Globs = ()
    """Cases that only some cells need to have."""
    overrides: f.OneOrMany[Override] = ()

    @property
    def builds(self) -> bool:
        """Whether the suite builds anything. It does not if it only runs programs that come with its tree."""
        return True

    @property
    def tolerant_integers(self) -> bool:
        return False


def _as_its_kind(data: Any, info: ValidationInfo) -> Any:
    """Check a suite with the model of its kind. A key of another kind gets a clearer message than "unknown key"."""
    if not isinstance(data := {} if data is None else data, dict):
        return data
    assert info.context
    models: list[type[Suite]] = info.context["kinds"]
    check_keys(data, every_key := [key for model in models for key in model.model_fields])
    if not (model := next((each for each in models if data.get(each.marker) not in (None, {})), None)):
        markers = [f"`{each.marker}`" for each in models]
        raise ValueError(f"a suite needs {', '.join(markers[:-1])} or {markers[-1]}")
    of_others = set(every_key) - model.model_fields.keys()

    def own_keys(part: dict[str, Any], place: str = "") -> dict[str, Any]:
        if stray := next((key for key, value in part.items() if key in of_others and value is not None), None):
            raise KeyMistake(place or stray, f"`{stray}` has no use in a {model.kind} suite")
        return {key: value for key, value in part.items() if key not in of_others}

    if (data := own_keys(data)).get("overrides"):
        parts = f.listed(data["overrides"])
        data["overrides"] = [own_keys(part, "overrides") if isinstance(part, dict) else part for part in parts]
    return model.model_validate(data, context=info.context)


class Exclude(Section):
    """Cells, or suites in cells, to leave out."""

    target: f.Globs = ("*",)
    profile: f.Globs = ("*",)
    suite: f.Globs = ("*",)


class Known(Section):
    """Findings, or gaps, that are accepted for now."""

    reason: Annotated[str, Field(min_length=1)]
    """Why the finding is accepted, such as a link to the bug."""
    cell: f.Globs = ("*",)
    suite: f.Globs = ("*",)
    case: f.Globs = ("*",)
    status: Annotated[
        tuple[Annotated[str, BeforeValidator(f.one_of("finding", FINDING_NAMES))], ...],
        BeforeValidator(f.listed, json_schema_input_type=str | list[str]),
    ] = ("differs",)
    """The statuses that this entry accepts."""
    tolerance: Bounds | None = None
    """The largest error that is accepted. A larger one is reported as a finding again."""
    gap: f.GapKind | None = None
    """The kind of gap that this entry accepts, in place of findings."""
    seen: dict[str, f.Globs] = Field(default_factory=dict)
    """By each case's exact name, what `xrun accept` saw. The entry accepts nothing else."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for key, other in (("gap", "status"), ("gap", "tolerance"), ("seen", "case"), ("seen", "tolerance")):
            if getattr(self, key) and other in self.model_fields_set:
                raise KeyMistake(other, f"an entry with `{key}` has no use for `{other}`")
        return self


class Docker(Section):
    """Settings for the docker backend."""

    image: f.Image | None = None
    """The base image of targets that name none."""
    network: str | None = None
    """The network for image builds, and for suites that ask for one."""


class MatrixFile(Section):
    """An xrun matrix."""

    targets: dict[f.Name, WrittenTarget]
    """Where code runs: a mapping, or a list of architectures."""
    profiles: dict[f.Name, Profile] = Field(default_factory=lambda: {"debug": Profile(), "release": Profile()})
    """How code is built: a mapping, or a list of built-in profiles."""
    reference: str | None = None
    """The cell that all others are compared with, such as x86_64/debug."""
    exclude: f.OneOrMany[Exclude] = ()
    suites: dict[f.Name, Annotated[Suite, BeforeValidator(_as_its_kind)]]
    """What is built and run; by default the bundled kernels."""
    known: f.OneOrMany[Known] = ()
    docker: Docker = Field(default_factory=Docker)
    strict: bool = False
    """Whether a warning makes the run exit with status 3, as a gap does."""
    allow: f.Allowed = ()
    """The kinds of gap or warning that are expected in every suite."""


def schema_with(models: list[type[Suite]]) -> dict[str, Any]:
    """The model's schema, widened by the short forms that the loader accepts."""
    schema = MatrixFile.model_json_schema()
    schema["required"].remove("suites")
    kinds = TypeAdapter(reduce(or_, models)).json_schema()
    schema["$defs"] |= kinds.pop("$defs") | {"Suite": kinds}
    # Each kind of suite has its own override model, so the base class is not needed.
    del schema["$defs"]["Override"]
    schema["$defs"]["WrittenTarget"]["properties"]["backend"]["enum"] = list(BACKENDS)
    schema["$defs"]["WrittenTarget"]["properties"]["libc"]["enum"] = list(LIBCS)
    for name in ("WrittenTarget", "Profile"):
        schema["$defs"][name]["type"] = ["object", "null"]
    for name, known in (("targets", SPELLINGS), ("profiles", BUILT_IN_PROFILES)):
        full = schema["properties"][name]
        one = {"type": "string", "examples": list(known)}
        forms = [full, {"type": "array", "items": {"anyOf": [one, full]}}, one]
        schema["properties"][name] = {"description": full["description"], "anyOf": forms}
    overrides = [(schema["$defs"][model.__name__], "overrides") for model in models]
    for holder, name in [(schema, "exclude"), (schema, "known"), *overrides]:
        many = holder["properties"][name]
        holder["properties"][name] = {"anyOf": [many, many["items"], {"type": "null"}]}
    schema["patternProperties"] = {"^(x-|\\.)": {"description": "A place for anchors; xrun ignores it."}}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema, "title": "xrun matrix"}
