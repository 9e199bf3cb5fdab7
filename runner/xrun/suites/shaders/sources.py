"""The files that a shader is made from."""

import codecs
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


def copies_for_glslang(recipe: Recipe, root: Path) -> dict[str, bytes]:
    """Copies of a shader's files that glslang accepts, if it would refuse the files as they are.

    It refuses a byte order mark, and `#include` in GLSL that does not ask for the extension. Other compilers take both.
    """
    originals = {file: (root / file).read_bytes() for file in files_included_by(recipe, root)}
    copies = {file: text.removeprefix(codecs.BOM_UTF8) for file, text in originals.items()}
    main = copies[recipe.file]
    version = re.search(rb"(?m)^[ \t]*#[ \t]*version.*\n", main)
    if recipe.language == "glsl" and version and len(copies) > 1 and not re.search(rb"GL_\w+include", main):
        before, after = main[: version.end()], main[version.end() :]
        added = b"#extension GL_GOOGLE_include_directive : enable\n#line %d\n" % (before.count(b"\n") + 1)
        copies[recipe.file] = before + added + after
    return copies if copies != originals else {}
