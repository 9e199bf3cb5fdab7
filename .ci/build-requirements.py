"""Prints the packages that building xrun needs, so that `make lock` pins them too."""

import tomllib
from pathlib import Path

settings = tomllib.loads(Path("pyproject.toml").read_text())
print(*settings["build-system"]["requires"], sep="\n")
print("editables~=0.3")  # hatchling asks for this during an editable install
