"""What CMake suites and command suites share: both build a project with its own tools and run its programs."""
