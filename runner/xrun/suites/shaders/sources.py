"""The files that a shader is made from."""

import posixpath
import re
from pathlib import Path

from xrun.suites.shaders.model import Recipe

_NAMED = re.compile(rb'(?m)^\W*(?:include|import|__include)\s*(?:["<](.+?)[">]|([\w.]+)\s*;)')


def files_included_by(recipe: Recipe, root: Path) -> list[str]:
    """The shader's file, and each file of the tree that it includes or imports, whatever `#if` that stands under."""
    found = [recipe.file]
    for file in found if recipe.language != "spirv" else ():
        for path, module in _NAMED.findall((root / file).read_bytes()):
            name = path.decode(errors="replace") or module.decode().replace(".", "/") + ".slang"
            folders = (*map(posixpath.dirname, (file, recipe.file)), *recipe.include_dirs)
            places = (posixpath.normpath(posixpath.join(folder, name)) for folder in folders)
            found += dict.fromkeys(
                each
                for each in places
                if each not in found and not each.startswith(("/", "../")) and (root / each).is_file()
            )
    return found


def byte_address_buffers(recipe: Recipe, root: Path) -> tuple[str, ...]:
    texts = ((root / file).read_text(errors="replace") for file in files_included_by(recipe, root))
    return tuple(name for text in texts for name in re.findall(r"ByteAddressBuffer\s+(\w+)", text))
