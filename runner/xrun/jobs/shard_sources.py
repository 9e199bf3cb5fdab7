"""What a shard records of the sources, so that `merge` can tell whether all shards tested the same ones."""

from collections.abc import Mapping
from os.path import relpath
from pathlib import Path

from xrun.build.tree import contents_of
from xrun.cache import key
from xrun.session import Session
from xrun.suites.plan import Plan
from xrun.suites.sources import ANY_FILE


def digest_of_sources(session: Session, plan: Plan) -> str:
    """A digest of the files that can change a suite's results. It must be the same in all the shards of a run."""
    return key(sorted(item for item in contents_of(session, plan.tree).items() if plan.depends_on(item[0])))


def files_of_shard(
    session: Session, plans: Mapping[str, Plan], compiled: Mapping[str, Mapping[str, str]], base: Path
) -> tuple[dict[str, str], list[str]]:
    """Return the digests of the suites' files by their paths from `base`, and the paths of those that were compiled.

    A compiled file can have any name, and can lie outside its suite's tree. `merge` checks that no shard has another
    version of it.
    """
    files: dict[str, str] = {}
    used: dict[str, str] = {}
    for name, plan in plans.items():
        contents, read = contents_of(session, plan.tree), dict(compiled.get(name, {}))
        if read.pop(ANY_FILE, None) is not None:
            read |= contents
        files |= {relpath(plan.tree.root / path, base): digest for path, digest in contents.items()}
        used |= {relpath(plan.tree.root / path, base): digest for path, digest in read.items()}
    return files | used, sorted(used)
