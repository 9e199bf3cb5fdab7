"""`xrun init`: writes a starter matrix that passes without any editing."""

import re
import shlex
from pathlib import Path

from xrun.errors import Mistake

_FILES = Path(__file__).with_name("starter_files")
_TEST_OPTION = re.compile(
    r"(?im)^\s*option\s*\(\s*(\w*(?:BUILD|ENABLE|USE|WITH)_(?:UNIT_?)?TEST(?:S|ING)?|\w+_TESTS?)\s"
)


def write_starter(folder: Path) -> None:
    project = folder / "CMakeLists.txt"
    if project.is_file():
        options = dict.fromkeys(["BUILD_TESTING", *_TEST_OPTION.findall(project.read_text(errors="replace"))])
        turned_on = ", ".join(f"-D{name}=ON" for name in options if not re.search("DISABLE|NO_|SKIP", name))
        files = {"matrix.yaml": (_FILES / "cmake.yaml").read_text().replace("@OPTIONS@", turned_on)}
    else:
        files = {"matrix.yaml": (_FILES / "kernels.yaml").read_text()}
        for name in ("scale.c", "scale.h", "scale.py.in"):
            files[f"kernels/{name.removesuffix('.in')}"] = (_FILES / name).read_text()
    if taken := [name for name in files if (folder / name).exists() or (folder / name).is_symlink()]:
        raise Mistake(f"{folder / taken[0]} exists already, so nothing was written")
    try:
        for name in files:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
        for name, text in files.items():
            (folder / name).write_text(text)
    except OSError as error:
        raise Mistake(f"cannot write {error.filename}: {error.strerror}") from None
    print(f"Wrote {', '.join(str(folder / name) for name in files)}")
    print(f"Next: xrun {shlex.quote(str(folder / 'matrix.yaml'))}")
