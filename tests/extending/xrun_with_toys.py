"""The `xrun` command, with the toy suite kind and the toy backend registered."""

import runpy

from xrun import registry

registry.SUITE_KINDS["toy"] = ("toy_suite:ExpressionSuite", "toy_suite:ExpressionPlan")
registry.BACKENDS["board"] = "toy_backend:Board"

runpy.run_module("xrun", run_name="__main__")
