"""Array cases: calls whose inputs xrun makes from a Python description, and whose outputs are arrays.

This package has their inputs, tolerances, sweeps and shrinking. It does not run them. That is the job of an executor,
which is a subclass of `ArrayPlan`, such as the C harness in `suites/kernels`.
"""
