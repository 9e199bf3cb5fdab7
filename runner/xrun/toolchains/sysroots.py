"""Makes one of Debian's compilers build with a C library that is not its own.

The library's recipe is a script. It is called as `RECIPE PACKAGES FOLDER FINAL-PLACE`, with the compilers in $CC and
$CXX, and the prefix of their binutils in $PREFIX. It fills FOLDER with the headers and libraries, with the loader in
`lib`, and with a response file such as `c.options` for each language that works.
"""

import shlex
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath

from xrun.cache import key
from xrun.errors import Unavailable
from xrun.machines.base import Command
from xrun.platforms.arch import host_arch
from xrun.platforms.loader import Loader
from xrun.platforms.platform import Platform
from xrun.session import Session, once_per_session
from xrun.toolchains.debian import Download
from xrun.toolchains.libraries import Libraries
from xrun.toolchains.tools import Toolchain
from xrun.toolchains.trees import made_once


def libc_download(platform: Platform, release: str | None) -> Download:
    return Download(platform.libc.packages, platform.arch.debian, release, alone=True)


@once_per_session
def with_libc(session: Session, toolchain: Toolchain, platform: Platform) -> Toolchain:
    if not (recipe := platform.libc.recipe):
        return toolchain
    packages = libc_download(platform, toolchain.release).root(session)
    version = Libraries(PurePosixPath(packages), platform.arch).versions(session.local)[platform.libc.packages[0]]
    texts = [path.read_bytes() for path in sorted(recipe.parent.glob(f"{recipe.stem}.*"))]
    root = packages.with_name(f"{platform.triple}-{key(toolchain.identity, packages, version, texts)[:8]}")
    made_once(session, root, partial(_follow, session, recipe, toolchain, packages, root))
    options = {language: root / f"{language.name}.options" for language in toolchain.commands}
    loader = Loader(str(next(root.glob("lib/ld*"))), (str(root / "lib"),))
    return replace(
        toolchain,
        commands={name: (*toolchain.commands[name], f"@{path}") for name, path in options.items() if path.exists()},
        identity=key(toolchain.identity, root),
        runtime=str(root),
        loader=loader if platform.arch is host_arch() else None,
        libc=f"{platform.libc.name} {version.partition('-')[0]}",
    )


def _follow(session: Session, recipe: Path, toolchain: Toolchain, packages: Path, root: Path, folder: Path) -> None:
    env = {language.compiler_variable: shlex.join(words) for language, words in toolchain.commands.items()}
    env |= {**toolchain.build_env, "PREFIX": toolchain.prefix}
    done = session.local.run(Command(["sh", str(recipe), str(packages), str(folder), str(root)], env=env))
    if not done.ending.ok:
        raise Unavailable(f"cannot set up {recipe.stem} for {toolchain.version}: {done.error_summary}")
