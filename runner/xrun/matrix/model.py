"""The keys of a matrix file. The JSON Schema for editors is generated from these classes."""

from collections.abc import Collection
from functools import reduce
from operator import or_
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, TypeAdapter, ValidationInfo, model_validator

from xrun.arch import SPELLINGS
from xrun.errors import Mistake, did_you_mean
from xrun.guest_kinds import DEFAULT_QEMU_RELEASE
from xrun.matrix import fields as f
from xrun.registry import BACKENDS, suite_models
from xrun.releases import HOST
from xrun.tolerance import Tolerance

FINDING_NAMES = ("differs", "crashed", "failed", "timeout", "unbuilt")

BUILT_IN_PROFILES = {
    "debug": ("-O0", "-g"),
    "release": ("-O2", "-DNDEBUG"),
    "relassert": ("-O2", "-g"),
    "ubsan": ("-O1", "-g", "-fsanitize=undefined,float-cast-overflow", "-fno-sanitize-recover=all"),
}
CHECKING_PROFILES = {
    "asan": ("-O1", "-g", "-fsanitize=address", "-fno-omit-frame-pointer"),
    "tsan": ("-O1", "-g", "-fsanitize=thread"),
    # Some distributions' compilers define _FORTIFY_SOURCE themselves, and warn if it is defined again.
    "hardened": (
        *("-O2", "-g", "-U_FORTIFY_SOURCE", "-D_FORTIFY_SOURCE=3", "-D_GLIBCXX_ASSERTIONS"),
        *("-fstack-protector-strong", "-flto"),
    ),
}
"""Built-in profiles whose names matrices also use for profiles of their own. Those keep their own flags."""
PROFILE_NAMES = (*BUILT_IN_PROFILES, *CHECKING_PROFILES)


class KeyMistake(ValueError):
    """A mistake that belongs to one key of the mapping being checked."""

    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.key = key


def _check_keys(data: dict[str, Any], known: Collection[str]) -> None:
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
        _check_keys(data, cls.model_fields)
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
    pass_env: f.VariableNames = ()
    """Variables that take their values from the caller's environment. The values are never stored."""


FLAG_KEYS = tuple(name for name in Flagged.model_fields if name.endswith("flags"))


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


class Expect(Section):
    """What the probe must find; a cell where it does not is an error."""

    byte_order: Literal["little", "big"] | None = None
    word_size: int | None = None
    """The size of a pointer, in bits."""
    char_signed: bool | None = None
    long_double: Literal["double", "x87", "binary128", "double-double"] | None = None
    sve_bits: int | None = None
    vector_bits: int | None = None
    """The width of the widest vector unit."""
    page_size: f.PageSize | None = None
    """The size of a page of memory, in bytes."""
    features: f.Features = ()
    """CPU features that must be there."""
    without: f.Features = ()
    """CPU features that must not be there."""
    paths: dict[str, str] = Field(default_factory=dict)
    """The code path that each kernel must take, by the kernel's name or a glob."""


_SSH_KEYS = ("identity", "known_hosts", "ssh_config", "jump", "workdir", "build", "emulated")
_GUEST_KEYS = ("page_size", "guest_memory")
_SSH_OR_GUEST_KEYS = ("jobs", "connect_timeout")
_CPU_KEYS = ("cpu", "vector_bits", "release", "qemu_release", "emulator", "linkage", "expect", "cxx", "fc")
SOFTWARE_DRIVERS = ("lavapipe", "swiftshader")
"""The Vulkan drivers that run on the CPU, and that xrun can fetch."""
SHADER_COMPILERS = ("glslang", "dxc", "slang")


def shader_compiler_in(command: tuple[str, ...]) -> str:
    """Which of `SHADER_COMPILERS` a command starts, going by its file name. It is empty if none."""
    names = [Path(word).name.lower() for word in command if not word.startswith("-")]
    return next((known for name in names for known in SHADER_COMPILERS if known in name), "")


class _TargetKeys(Flagged):
    """The keys of a target that cannot be lists."""

    arch: f.ArchName = ""
    """The architecture; by default the target's name."""
    compiler: f.Words = ("gcc",)
    """gcc, clang, or a command."""
    cxx: f.Words = ()
    """The C++ compiler, if it cannot be told from the name of `compiler`."""
    fc: f.Words = ()
    """The Fortran compiler; by default the gfortran that goes with `compiler`."""
    emulator: f.Words = ()
    """A command prefix that runs the target's programs, in place of QEMU."""
    sysroot: f.AnyPath | None = None
    """The target's root file system, to build and run against."""
    timeout: f.Seconds | None = None
    """The time limit for one case, in seconds."""
    linkage: Literal["static", "dynamic"] | None = None
    """Dynamic by default; static over SSH, and with an emulator that is not QEMU."""
    backend: Annotated[str, BeforeValidator(f.one_of("backend", BACKENDS))] = "auto"
    """The backend that builds and runs the target's programs."""
    image: f.Image | None = None
    """The Debian or Ubuntu base image for the docker backend."""
    expect: Expect = Field(default_factory=Expect)
    vulkan: Annotated[str, Field(min_length=1)] | None = None
    """Makes it a target for shaders: lavapipe, swiftshader, or a glob for the name of a real device."""
    shader_compiler: f.Words = ("glslang",)
    """What compiles HLSL: glslang, or the command of DXC or Slang."""
    ssh: f.Address | None = None
    """The host that runs it: [user@]host[:port], or an alias."""
    identity: f.AnyPath | None = None
    """A private key file."""
    known_hosts: f.AnyPath | None = None
    """The known_hosts file against which the host's key is checked."""
    ssh_config: f.File | None = None
    """An OpenSSH configuration file, in place of the user's."""
    jump: f.Address | None = None
    """Jump hosts, separated by commas."""
    workdir: str | None = None
    """The folder on the host in which xrun makes its private work folder."""
    jobs: Annotated[int, Field(ge=1, le=8)] | None = None
    """How many programs may run at once on the host, or in the guest, which gets as many CPUs."""
    build: Literal["local", "remote"] | None = None
    """Whether to cross-compile here, or to use the host's compiler."""
    connect_timeout: f.Seconds | None = None
    """Seconds of silence after which the host or the guest counts as lost."""
    emulated: bool | None = None
    """Whether the SSH host is itself an emulated machine, so that the reports say so."""
    guest_memory: f.Size | None = None
    """The memory of a guest; by default 4GiB."""

    @property
    def software_driver(self) -> str:
        """The one of `SOFTWARE_DRIVERS` that `vulkan` names. It is empty for a real device, and for a CPU target."""
        name = (self.vulkan or "").lower()
        return name if name in SOFTWARE_DRIVERS else ""

    @property
    def emulates_with_qemu(self) -> bool:
        return any(Path(word).name.startswith("qemu-") for word in self.emulator)


class Target(_TargetKeys):
    """A target with one value for each key. `WrittenTarget` describes those below."""

    release: str | None = None
    qemu_release: str | None = None
    cpu: str | None = None
    vector_bits: int | None = None
    page_size: int | None = None
    subgroup: int | None = None

    @property
    def tools_from(self) -> str | None:
        """The Debian release of its compilers and packages, or None if they are this machine's own."""
        return None if self.release == HOST else self.release

    @property
    def qemu_from(self) -> str | None:
        """The Debian release of its QEMU, or None if it is this machine's own."""
        release = self.qemu_release or self.release or (DEFAULT_QEMU_RELEASE if self.backend == "vm" else HOST)
        return None if release == HOST else release


class WrittenTarget(_TargetKeys):
    """Where code runs. Where a key takes a list, that makes one target for each value, called NAME-VALUE."""

    model_config = ConfigDict(title="Target")

    release: f.Releases | None = None
    """The Debian release of the compilers, QEMU and `packages`, such as trixie, or a list. `host` is this machine's."""
    qemu_release: f.Releases | None = None
    """The release of QEMU alone, or a list; by default `release`."""
    cpu: f.CpuModels | None = None
    """QEMU's CPU model and options, or a list. On the host's own architecture, it turns emulation on."""
    vector_bits: f.VectorLengths | None = None
    """The length of SVE or RISC-V vectors, or a list."""
    page_size: f.PageSizes | None = None
    """The page size of a guest's kernel, or a list."""
    subgroup: f.LaneCounts | None = None
    """The number of lanes in a subgroup, or a list."""

    def lists(self) -> dict[str, tuple[object, ...]]:
        keys = [key for key in Target.model_fields if key not in _TargetKeys.model_fields]
        return {key: value for key in keys if isinstance(value := getattr(self, key), tuple)}

    def with_values(self, chosen: dict[str, object]) -> Target:
        """One of the targets that this stands for. `chosen` has a value from each of its `lists`."""
        return Target.model_construct(self.model_fields_set, **(dict(self) | chosen))

    def _refuse(self, keys: Collection[str], why: str) -> None:
        """Raise a mistake if one of these keys has a value. `why` follows that key's name in the message."""
        if stray := next((key for key in keys if getattr(self, key) not in (None, ())), None):
            raise KeyMistake(stray, f"`{stray}` {why}")

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not self.compiler:
            raise KeyMistake("compiler", "`compiler` is empty; give gcc, clang or a command")
        if self.ssh is None:
            if self.backend == "ssh":
                raise KeyMistake("backend", "the ssh backend needs a host: add `ssh: user@host`")
            self._refuse(_SSH_KEYS, "is for SSH targets, and this one has no `ssh`")
            if self.backend != "vm":
                self._refuse(_SSH_OR_GUEST_KEYS, "is for SSH targets and guests, and this one has no `ssh`")
        elif self.backend not in ("auto", "ssh") or self.image:
            raise KeyMistake("ssh", "a target with `ssh` cannot have an `image` or another backend")
        elif self.cpu and not self.emulator:
            raise KeyMistake("cpu", "`cpu` is QEMU's model; an SSH host has its own CPU, unless `emulator` is given")
        elif not self.emulator:
            self._refuse(["vector_bits"], "sets QEMU's vectors. To check those of an SSH host, put it under `expect`.")
        if self.image and self.backend in ("local", "vm"):
            raise KeyMistake("image", f"`image` is for the docker backend, and this target's is {self.backend}")
        if self.emulator and not self.emulates_with_qemu:
            self._refuse(["cpu", "vector_bits"], "is QEMU's model; put this emulator's own options in `emulator`")
        return self

    @model_validator(mode="after")
    def _guest_keys_fit(self) -> Self:
        if self.backend == "vm":
            self._refuse(["emulator", "vulkan"], "has no use in a guest, which qemu-system emulates as a whole")
        else:
            self._refuse(_GUEST_KEYS, "needs a kernel of the target's own: add `backend: vm`")
        return self

    @model_validator(mode="after")
    def _release_fits(self) -> Self:
        if self.image:
            self._refuse(["release", "qemu_release"], "cannot go with `image`, which has the tools of its own release")
        if self.build == "remote":
            self._refuse(["release"], "cannot go with `build: remote`, which uses the host's own compiler")
        if self.backend == "docker" or self.ssh or self.emulator:
            self._refuse(["qemu_release"], "is only for a QEMU that xrun unpacks and starts on this machine")
        return self

    @model_validator(mode="after")
    def _vulkan_keys_fit(self) -> Self:
        given = self.model_fields_set
        if not self.vulkan:
            for key in sorted(given & {"subgroup", "shader_compiler"}):
                raise KeyMistake(key, f"`{key}` is for shaders, and this target has no `vulkan`")
            return self
        for key in sorted(given.intersection(_CPU_KEYS)):
            raise KeyMistake(key, f"`{key}` has no use in a `vulkan` target")
        if shader_compiler_in(self.compiler[:1]):
            raise KeyMistake("compiler", "`compiler` is the C compiler. For shaders, the key is `shader_compiler`.")
        if not shader_compiler_in(self.shader_compiler):
            raise KeyMistake("shader_compiler", "`shader_compiler` is glslang, dxc or slangc, or the path of one")
        if not self.software_driver and (self.image or self.backend == "docker"):
            raise KeyMistake("vulkan", f"a container has no GPU. There, `vulkan` is {' or '.join(SOFTWARE_DRIVERS)}.")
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
    """The keys that every suite has. Each kind of suite adds its own in a subclass; see `xrun.registry`."""

    kind: ClassVar[str]
    marker: ClassVar[str]
    """The key that makes a suite one of this kind."""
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
    """The kinds of warning that are expected in this suite."""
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
    models = suite_models()
    _check_keys(data, every_key := [key for model in models for key in model.model_fields])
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
    """A finding that is accepted for now."""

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
    """Whether any warning makes the run exit with status 3."""
    allow: f.Allowed = ()
    """The kinds of warning that are expected in every suite."""


def json_schema() -> dict[str, Any]:
    """The model's schema, widened by the short forms that the loader accepts."""
    schema = MatrixFile.model_json_schema()
    schema["required"].remove("suites")
    kinds = TypeAdapter(reduce(or_, suite_models())).json_schema()
    schema["$defs"] |= kinds.pop("$defs") | {"Suite": kinds}
    # Each kind of suite has its own override model, so the base class is not needed.
    del schema["$defs"]["Override"]
    schema["$defs"]["WrittenTarget"]["properties"]["backend"]["enum"] = list(BACKENDS)
    for name in ("WrittenTarget", "Profile"):
        schema["$defs"][name]["type"] = ["object", "null"]
    for name, known in (("targets", SPELLINGS), ("profiles", PROFILE_NAMES)):
        full = schema["properties"][name]
        one = {"type": "string", "examples": list(known)}
        forms = [full, {"type": "array", "items": {"anyOf": [one, full]}}, one]
        schema["properties"][name] = {"description": full["description"], "anyOf": forms}
    overrides = [(schema["$defs"][model.__name__], "overrides") for model in suite_models()]
    for holder, name in [(schema, "exclude"), (schema, "known"), *overrides]:
        many = holder["properties"][name]
        holder["properties"][name] = {"anyOf": [many, many["items"], {"type": "null"}]}
    schema["patternProperties"] = {"^(x-|\\.)": {"description": "A place for anchors; xrun ignores it."}}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema, "title": "xrun matrix"}
