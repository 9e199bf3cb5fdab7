"""Plugins for GCC, for experiments that no flag can do. They are built on first use, for each compiler."""
