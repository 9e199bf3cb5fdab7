"""Array cases: calls whose inputs xrun makes from a Python description, and whose outputs are arrays.

This package has their inputs, tolerances, sweeps and shrinking, and the harness, a C program that goes through a batch
of them. An executor gives the harness something to call: `suites/kernels` a C function, and `suites/shaders` a shader.
"""
