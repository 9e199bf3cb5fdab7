"""The keys of a target, and which of them go together."""

from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, ConfigDict, Field, model_validator

from xrun.matrix import fields as f
from xrun.matrix.sections import Flagged, KeyMistake, Section
from xrun.platforms.arch import ARCHS
from xrun.platforms.compilers import DEFAULT
from xrun.platforms.platform import GLIBC, LIBCS, Platform
from xrun.platforms.releases import ANY_CURRENT, CURRENT_RELEASE, HOST


class Expect(Section):
    """What the probe must find; a cell where it does not is an error."""

    byte_order: Literal["little", "big"] | None = None
    word_size: int | None = None
    """The size of a pointer, in bits."""
    char_signed: bool | None = None
    long_double: Literal["double", "x87", "binary128", "double-double"] | None = None
    sve_bits: int | None = None
    """Short for `vector_bits` together with the feature sve."""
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


BACKENDS = ["auto", "local", "docker", "ssh", "vm"]
_SSH_KEYS = ("identity", "known_hosts", "ssh_config", "jump", "workdir", "build", "emulated")
_GUEST_KEYS = ("page_size", "guest_memory")
_SSH_OR_GUEST_KEYS = ("jobs", "connect_timeout")
_CPU_KEYS = ("cpu", "vector_bits", "release", "qemu_release", "emulator", "linkage", "expect", "cxx", "fc", "libc")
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
    libc: Annotated[str, BeforeValidator(f.one_of("C library", LIBCS))] = GLIBC.name
    """The C library."""
    compiler: f.Words = (DEFAULT.name,)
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
    def platform(self) -> Platform:
        return Platform(ARCHS[self.arch], libc=LIBCS[self.libc])

    @property
    def tools_from(self) -> str | None:
        """The Debian release of its compilers and packages, or None if they are this machine's own."""
        return None if self.release == HOST else self.release

    @property
    def qemu_from(self) -> str:
        """The Debian release of its QEMU, or `HOST`, or `ANY_CURRENT`."""
        return self.qemu_release or self.release or (CURRENT_RELEASE if self.backend == "vm" else ANY_CURRENT)


class WrittenTarget(_TargetKeys):
    """Where code runs. Where a key takes a list, that makes one target for each value, called NAME-VALUE."""

    model_config = ConfigDict(title="Target")

    release: f.Releases | None = None
    """The Debian release of the compilers, QEMU and `packages`, such as trixie, or a list. `host` is this machine's."""
    qemu_release: f.Releases | None = None
    """The release of QEMU alone, or a list; by default `release`, and without that a current QEMU."""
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
