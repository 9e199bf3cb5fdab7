"""CMake suites: a project is built as it is, and each of its CTest tests is a case."""
