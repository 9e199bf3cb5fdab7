"""The images of the docker backend: which one a target needs, and how it is built."""

import os
import re
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from xrun.cache import key, owner_id, shipped
from xrun.errors import Mistake, Unavailable
from xrun.machines.base import Capture, Command, Content
from xrun.machines.container import ContainerMachine
from xrun.machines.engine import Engine, Image, NoCredentials
from xrun.matrix.cells import Cell
from xrun.platforms.arch import host_arch
from xrun.platforms.releases import DEFAULT_RELEASE, RELEASES
from xrun.session import Session, once_per_session
from xrun.toolchains import debian
from xrun.toolchains.libraries import UNPACK
from xrun.toolchains.packaged import installed
from xrun.toolchains.tools import PACKAGE_OF, Needs, compilers_for, find_programs, inspect, qemu_names

BOOTSTRAPPED = "xrun-base"
LIBRARIES_ROOT = "/opt/xrun/libraries"
_COMMON = ("g++", "make", "cmake", "ninja-build", "pkg-config", "qemu-user", "strace")
_SLIM = (
    '--aptopt=Acquire::Languages "none"',
    "--dpkgopt=force-unsafe-io",  # a layer is kept only if its whole step succeeded
    *(f"--dpkgopt=path-exclude=/usr/share/{folder}/*" for folder in ("man", "info", "locale")),
)


@dataclass(frozen=True, kw_only=True)
class ImageSpec:
    base: str
    arch: str
    debian_arch: str
    layers: tuple[tuple[str, ...], ...]
    libraries: tuple[str, ...]

    def dockerfile(self) -> str:
        import jinja2

        text = (shipped("images") / "toolchain.Dockerfile.j2").read_text()
        template = jinja2.Template(text, undefined=jinja2.StrictUndefined, keep_trailing_newline=True)
        extras = [name for layer in (*self.layers, self.libraries) for name in layer]
        purpose = f"{self.base} with {' '.join(extras) or 'the native tools'}"
        return str(template.render(**vars(self), common=_COMMON, libraries_root=LIBRARIES_ROOT, purpose=purpose))

    def context(self) -> dict[str, Content]:
        script = {"unpack.sh": UNPACK.read_bytes()} if self.libraries else {}
        return {"Dockerfile": self.dockerfile().encode(), **script}

    def tag(self, base: Image) -> str:
        return f"xrun:{self.arch}-{key(self.context(), base.digest)[:12]}"


def engine_of(session: Session) -> Engine:
    return session.once(Engine, session.stop)


def runs_in_container(cell: Cell) -> bool:
    return cell.backend == "docker"


def base_name(cell: Cell, engine: Engine | None) -> str:
    """The name of the base image for a cell.

    If the user names none, a bootstrapped image is preferred to the default, since it was made for lack of a registry.
    """
    release = cell.target.tools_from
    if not release and (chosen := cell.target.image or cell.docker.image or os.environ.get("XRUN_IMAGE")):
        if not re.fullmatch(r"[A-Za-z0-9][\w./:@-]*", chosen):
            raise Mistake(f"XRUN_IMAGE is not the name of a container image: {chosen!r}")
        return chosen
    own = f"{BOOTSTRAPPED}:{release or DEFAULT_RELEASE}"
    return own if engine and engine.image(own) else f"debian:{release or DEFAULT_RELEASE}-slim"


def with_release(session: Session, cell: Cell) -> Cell:
    """Give a cell that names a version of its compiler, and no image, the first release that has that version."""
    target, wanted = cell.target, compilers_for(cell.target, host_arch())
    is_chosen = target.release or target.image or cell.docker.image or os.environ.get("XRUN_IMAGE")
    if not wanted.version or is_chosen or not debian.can_unpack():
        return cell
    with suppress(Unavailable):  # the image's build will say what is missing
        if (release := debian.first_source(session, wanted.packages, tuple(RELEASES))) != DEFAULT_RELEASE:
            return cell.with_target(release=release)
    return cell


def cpu_in_container(cell: Cell, engine: Engine) -> str:
    """The model that QEMU is given in a container, or "" if there is no need for QEMU."""
    if cell.target.emulator or cell.target.cpu:
        return cell.cpu
    return "" if cell.arch is engine.arch else cell.arch.cpu


def spec_for(cell: Cell, needs: Needs, base: str, engine: Engine | None) -> ImageSpec:
    compilers = compilers_for(cell.target, engine.arch if engine else host_arch(), needs.languages).packages
    tools = [PACKAGE_OF.get(name, name) for name in needs.programs] + list(needs.build_packages)
    tools += [each.package for each in needs.files]
    layers = [tuple(dict.fromkeys(name for name in layer if name not in _COMMON)) for layer in (compilers, tools)]
    return ImageSpec(
        base=base,
        arch=cell.arch.name,
        debian_arch=cell.arch.debian,
        layers=tuple(filter(None, layers)),
        libraries=needs.packages,
    )


def build_network(session: Session, cell: Cell) -> str:
    """The network for builds: the user's choice, or else the engine's bridge, or the host's if there is no bridge."""
    if chosen := cell.docker.network or os.environ.get("XRUN_DOCKER_NETWORK"):
        return chosen
    return "bridge" if engine_of(session).has_network("bridge") else "host"


@once_per_session
def container_of(session: Session, image: str, network: str = "none") -> ContainerMachine:
    """The session's container for an image, which is started on first use. `image` is a digest."""
    engine, owner = engine_of(session), owner_id(session.cache)
    machine = ContainerMachine(
        engine, image, session.slots, session.stop, owner=owner, session=session.id, network=network
    )
    session.at_close(machine.close)
    return machine


@once_per_session
def _base_image(session: Session, name: str) -> Image:
    engine, task = engine_of(session), f"pulling {name}"
    if found := engine.image(name):
        return found
    if name.startswith(f"{BOOTSTRAPPED}:"):
        raise Unavailable(f"there is no image {name}. Make it with: xrun images bootstrap {name.partition(':')[2]}")
    try:
        with session.listener.task(task, "asking the registry"):
            engine.pull(name, lambda line: session.listener.doing(task, line))
    except NoCredentials:
        raise
    except Unavailable as error:
        release = re.fullmatch(rf"debian:(?!{DEFAULT_RELEASE})(\w+)-slim", name)
        command = f"xrun images bootstrap {release[1]}" if release else "xrun images bootstrap"
        raise Unavailable(f"{error}. Without a registry, `{command}` makes a base image.") from None
    if found := engine.image(name):
        return found
    raise Unavailable(f"the engine pulled {name}, but does not have it")


def image_for(session: Session, cell: Cell, needs: Needs) -> Image:
    """An image with the tools that a cell needs. It is pulled or built if the engine does not have it yet."""
    engine, cell = engine_of(session), with_release(session, cell)
    name = session.once_for((cell.target.image, cell.target.release, cell.docker.image), base_name, cell, engine)
    base = _base_image(session, name)
    image_key = (
        spec_for(cell, needs, base.tag, engine),
        needs,
        cell.target.compiler,
        bool(cpu_in_container(cell, engine)),
    )
    return session.once_for(image_key, _find_or_build, session, base, cell, needs)


def _find_or_build(session: Session, base: Image, cell: Cell, needs: Needs) -> Image:
    engine = engine_of(session)
    spec = spec_for(cell, needs, base.tag, engine)
    if found := engine.image(tag := spec.tag(base)):
        return found
    if has_tools(session, base, cell, needs):
        return base
    with session.locked("image builds"):  # one at a time, so that the later ones reuse the common layer
        if not engine.image(tag):
            network, task = build_network(session, cell), f"building {tag}"
            session.listener.note(
                f"Building the image {tag} from {base.tag}, on the {network} network. This happens once."
            )
            with session.listener.task(task, "starting"):
                engine.build(tag, spec.context(), network, lambda line: session.listener.doing(task, line))
    if found := engine.image(tag):
        return found
    raise Unavailable(f"the image build of {tag} ended without an image")


def has_tools(session: Session, base: Image, cell: Cell, needs: Needs) -> bool:
    """Whether the base image already has everything that the cell needs, so that no image has to be built."""
    if needs.packages:
        return False
    engine, machine = engine_of(session), container_of(session, base.digest)
    toolchain = inspect(machine, compilers_for(cell.target, engine.arch), "image", None, cell.tool_env)
    if not toolchain or not toolchain.commands.keys() >= set(needs.languages):
        return False
    if needs.build_packages and not machine.run(Command(["dpkg", "-s", *needs.build_packages], slots=0)).ending.ok:
        return False
    if not all(installed(machine, each, cell) for each in needs.files):
        return False
    found = find_programs(machine, [*needs.programs, *qemu_names(cell.arch)]).keys()
    needs_qemu = cpu_in_container(cell, engine) and not cell.target.emulator
    return found >= set(needs.programs) and not (needs_qemu and found.isdisjoint(qemu_names(cell.arch)))


def bootstrap(session: Session, release: str, mirror: str | None = None) -> str:
    """Make a base image from Debian's packages, for sites that have a package mirror but no registry."""
    if not re.fullmatch(r"[a-z][a-z0-9]*", release):
        raise Mistake(f"{release!r} is not the name of a Debian release, such as bookworm")
    engine, tag = engine_of(session), f"{BOOTSTRAPPED}:{release}"
    if not shutil.which("mmdebstrap"):
        raise Unavailable("bootstrapping needs mmdebstrap. Install the package of that name.")
    tar, output, task = Path(session.local.work, "base.tar"), Capture(4096), f"bootstrapping {tag}"

    def show(chunk: bytes) -> None:
        output(chunk)
        session.listener.doing(task, chunk.decode(errors="replace").strip().rpartition("\n")[2])

    argv = ["mmdebstrap", "--variant=apt", *_SLIM, "--", release, str(tar), *([mirror] if mirror else [])]
    with session.listener.task(task, "starting"):
        if not session.local.stream(Command(argv, timeout=3600, inherits=True), show, show).ok:
            raise Unavailable(f"mmdebstrap failed: {' '.join(output.text.strip().splitlines()[-4:])}")
        engine.import_root(tar, tag, f"Debian {release}, bootstrapped")
    return tag
