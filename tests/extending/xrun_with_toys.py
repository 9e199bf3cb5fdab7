"""The `xrun` command, with the toy suite kind and the toy backend registered."""

import runpy

from xrun.backends.base import CLASSES
from xrun.matrix.target_keys import BACKENDS
from xrun.suites.kinds import SUITE_KINDS

SUITE_KINDS["toy"] = ("toy_suite:ExpressionSuite", "toy_suite:ExpressionPlan")
BACKENDS.append("board")
CLASSES["board"] = "toy_backend:Board"

runpy.run_module("xrun", run_name="__main__")
