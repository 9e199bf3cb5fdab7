"""The docker backend: builds and runs in a container of the engine's own architecture, which has the cross tools."""

from dataclasses import replace
from pathlib import PurePosixPath

from xrun.backends import images
from xrun.backends.base import Backend, Cleaning
from xrun.cache import owner_id
from xrun.errors import Unavailable
from xrun.matrix.cells import Cell
from xrun.session import Session
from xrun.toolchains.debian import Download
from xrun.toolchains.libraries import Libraries
from xrun.toolchains.setup import CellSetup, linkage_for, setup_on
from xrun.toolchains.tools import Needs


class Containers(Backend):
    is_offline = True
    has_own_tools = True

    def set_up(self, session: Session, cell: Cell, needs: Needs) -> CellSetup:
        image, cell = images.image_for(session, cell, needs), images.with_release(session, cell)
        libraries = Libraries(PurePosixPath(images.LIBRARIES_ROOT), cell.arch) if needs.packages else None
        engine, machine = images.engine_of(session), images.container_of(session, image.digest)
        setup = setup_on(session, machine, cell, engine.arch, "image", libraries, images.cpu_in_container(cell, engine))
        return replace(
            setup,
            toolchain=replace(setup.toolchain, identity=setup.toolchain.identity + image.digest),
            linkage=linkage_for(cell.target, needs),
            image=image.tag,
            image_digest=image.digest,
            online=lambda: images.container_of(session, image.digest, images.build_network(session, cell)),
        )

    def to_local(self, cell: Cell) -> Cell:
        return cell.with_target(backend="local", image=None)

    def check(self, session: Session, cell: Cell, needs: Needs) -> str:
        engine, cell = images.engine_of(session), images.with_release(session, cell)
        name = images.base_name(cell, engine)
        spec = images.spec_for(cell, needs, name, engine)
        tools = tuple(package for layer in spec.layers for package in layer)
        if (base := engine.image(name)) is None:
            unchecked = (
                f", which works only if it offers {' '.join((*tools, *spec.libraries))}"
                if tools or spec.libraries
                else ""
            )
            how = f"With no registry: xrun images bootstrap {cell.target.tools_from or ''}".rstrip()
            return f"the first run pulls {name} and builds an image on it{unchecked}. {how}"
        if engine.image(spec.tag(base)) or images.has_tools(session, base, cell, needs):
            return ""
        online = images.container_of(session, base.digest, images.build_network(session, cell))
        for packages, arch in ((tools, "host"), (spec.libraries, cell.arch.debian)):
            if packages:
                Download(packages, arch).require(session, online)
        return f"the first run builds an image on {name}. To do it now: xrun images build"

    def clean(self, session: Session, cleaning: Cleaning) -> None:
        try:
            engine = images.engine_of(session)
        except Unavailable:
            return
        owner = owner_id(session.cache)
        try:
            for container, run in engine.containers(owner).items():
                cleaning.removed["container"] += run not in cleaning.alive and engine.remove_container(container)
            if cleaning.caches:
                cleaning.removed["volume"] += engine.remove_volumes(owner)
            if cleaning.caches and cleaning.everything:
                # A base image can go only after the images that were built on it.
                for image in sorted(engine.images(), key=lambda image: f"{images.BOOTSTRAPPED}:" in image.tag):
                    engine.remove_image(image.tag)
                    cleaning.removed["image"] += 1
        except Unavailable as error:
            cleaning.problems.append(str(error))
