"""The code that runs in the target's Python, where this package is called `xrun_inside`.

It imports nothing from xrun, and must work with the oldest Python that a base image may have, which is 3.9.
"""
