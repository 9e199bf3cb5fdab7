"""Words for what a run tested."""

from xrun.record.model import Results, Revision
from xrun.reports.wording import one_line


def described(revision: Revision) -> str:
    if not revision.commit:
        return f"{revision.name} (no git commit)"
    tags = f" ({', '.join(revision.tags)})" if revision.tags else ""
    changes = "with uncommitted changes" if revision.dirty else "without changes"
    return f"{revision.name} at {revision.commit[:12]}{tags}, {changes}"


def tested(results: Results) -> str:
    """It is empty for a run that an earlier release stored."""
    return one_line("; ".join(map(described, results.projects)))
