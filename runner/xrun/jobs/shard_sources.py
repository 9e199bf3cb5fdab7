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
    """The shards of one run must agree on this."""
    return key(sorted(item for item in contents_of(session, plan.tree).items() if plan.depends_on(item[0])))


def files_of_shard(
    session: Session, plans: Mapping[str, Plan], compiled: Mapping[str, Mapping[str, str]], base: Path
) -> tuple[dict[str, str], list[str]]:
    """The digests of the files by their paths from `base`, and the paths of those that were compiled.

    These have any name, and may lie outside a suite's tree. No shard may have another version of one.
    """
    files: dict[str, str] = {}
    used: dict[str, str] = {}
    for name, plan in plans.items():
        contents, read = contents_of(session, plan.tree), dict(compiled.get(name, {}))
        read |= contents if read.pop(ANY_FILE, None) is not None else {}
        files |= {relpath(plan.tree.root / path, base): digest for path, digest in contents.items()}
        used |= {relpath(plan.tree.root / path, base): digest for path, digest in read.items()}
    return files | used, sorted(used)
