"""Builds a wheel with a project's own PEP 517 backend. It runs in the target's Python, so the build sees that machine.

It reads `request.json`. If the backend asks for more than the request provides, it writes that to `more.json` and
builds nothing. Otherwise the wheel ends up in `dist`, and unpacked in `unpacked`.
"""

from __future__ import annotations

import json
import os
import shutil
import sys
import traceback
from functools import reduce
from importlib import import_module
from pathlib import Path
from typing import Any

from .cythonizing import hand_over
from .hooks import after_import
from .startup import ROOT


def _project_folder(path: Path) -> Path:
    if path.is_dir():
        return path
    shutil.unpack_archive(path, Path(ROOT, "source/.sdist"))
    return next(Path(ROOT, "source/.sdist").glob("*/PKG-INFO")).parent


def _ask_for_more(backend: Any, settings: dict[str, Any], provided: list[str]) -> None:
    """Backends keep state, so PEP 517 wants a process for each hook. A fork saves importing the backend twice."""
    sys.stdout.flush()
    if child := os.fork():
        if os.waitpid(child, 0)[1]:
            sys.exit(1)
        return
    status = 1
    try:
        asked: list[object] = getattr(backend, "get_requires_for_build_wheel", lambda _: [])(settings)
        if more := [str(each) for each in asked if str(each) not in provided]:
            Path(ROOT, "more.json").write_text(json.dumps(more))
        status = 0
    except SystemExit as stop:
        print(stop, file=sys.stderr)
    except Exception:
        traceback.print_exc()
    finally:
        sys.stdout.flush()
        os._exit(status)


def main() -> None:
    request, dist = json.loads(Path(ROOT, "request.json").read_bytes()), Path(ROOT, "dist")
    os.chdir(_project_folder(Path(ROOT, "source", request["project"])))
    # PEP 517 lets the backend import from the project only through `backend-path`.
    sys.path[:1] = map(os.path.abspath, request["backend_path"])
    if os.path.exists(native := f"{ROOT}/native/bin/python3"):
        after_import("Cython.Build.Dependencies", lambda module: hand_over(module, native))
    # In a cross build, maturin takes the version from the interpreter's name.
    sys.executable = f"{ROOT}/bin/python3.{sys.version_info.minor}"
    module, _, attributes = request["backend"].partition(":")
    backend: Any = reduce(getattr, filter(None, attributes.split(".")), import_module(module))
    settings = json.loads(json.dumps(request["settings"]).replace("$XRUN_ROOT", json.dumps(ROOT)[1:-1]))
    if request["may_ask"]:
        _ask_for_more(backend, settings, request["provided"])
    if not Path(ROOT, "more.json").exists():
        dist.mkdir(exist_ok=True)
        wheel = backend.build_wheel(str(dist), settings)
        shutil.unpack_archive(dist / wheel, Path(ROOT, "unpacked"), "zip")


if __name__ == "__main__":
    main()
