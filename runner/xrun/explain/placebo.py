"""The control for experiments that could work by chance."""

from xrun.explain.inquiry import Inquiry, with_flags


def depends_on_layout(q: Inquiry) -> bool:
    """These flags move things about on the stack, and cannot change what a correct program computes."""
    seen = q.attempt(with_flags(q.cell, "-fstack-protector-all", "-fno-omit-frame-pointer"))
    return seen is not None and not q.rerunner.alike(seen, q.baseline)
