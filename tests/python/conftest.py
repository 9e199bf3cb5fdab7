import zipfile

import pytest

from support import FIXTURES, need


@pytest.fixture(autouse=True)
def tools():
    need("apt-get", "s390x-linux-gnu-g++", "qemu-s390x-static")


@pytest.fixture
def halves(project):
    """Sets up the extension of one build backend, with its tests in the given folder."""

    def make(backend, tests="tests"):
        shared = FIXTURES / "python"
        files = {"halves.h": shared / "halves.h", f"{tests}/test_halves.py": shared / "test_halves.py"}
        return project.copy(shared / backend).write({name: path.read_text() for name, path in files.items()})

    return make


@pytest.fixture
def index(project):
    """Adds a wheel to a folder that pip is told to use in place of its index."""
    folder = project.folder.parent / "index"
    folder.mkdir()
    project.env |= {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(folder)}

    def add(name, version="1", tag="py3-none-any", requires=(), code=""):
        info = f"{name}-{version}.dist-info"
        lines = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
        with zipfile.ZipFile(path := folder / f"{name}-{version}-{tag}.whl", "w") as wheel:
            wheel.writestr(f"{name}/__init__.py", f"TAG = {tag!r}\n{code}\n")
            wheel.writestr(f"{info}/METADATA", "\n".join([*lines, *(f"Requires-Dist: {each}" for each in requires)]))
            wheel.writestr(f"{info}/WHEEL", f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n")
            wheel.writestr(f"{info}/RECORD", "")
        return path

    return add
