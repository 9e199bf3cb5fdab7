"""What the kinds share whose build system lists the tests: CMake, Meson and Autotools.

xrun runs the tests itself, so that an SSH host needs no build system. Every kind describes a test with CTest's
properties, which can express what the others have, and gives it a verdict by its own rules.
"""
