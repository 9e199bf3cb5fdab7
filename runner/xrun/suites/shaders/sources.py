"""The files that a shader is made from, and what only their text can tell."""

import codecs
import posixpath
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from xrun.cache import digest
from xrun.suites.shaders.model import Recipe

_NAMED = re.compile(rb'(?m)^(?:\xef\xbb\xbf)?[\s#]*(?:include|import|__include)\s*(?:["<](.+?)[">]|([\w.]+)\s*;)')
_COMMENT = re.compile(r"(?s)//[^\n]*|/\*.*?\*/")


@dataclass(frozen=True)
class Sources:
    files: Mapping[str, bytes]
    """By their paths from the tree's root, with the shader's own file first."""

    @cached_property
    def _code(self) -> str:
        return _COMMENT.sub(" ", "\n".join(text.decode(errors="replace") for text in self.files.values()))

    @property
    def buffer_types(self) -> dict[str, str]:
        """HLSL's types of buffers, by their names. SPIR-V may not show what a ByteAddressBuffer or a texel holds."""
        declared = re.findall(r"\b(?:RW)?(ByteAddressBuffer\b|Buffer\s*<[\w\s]+>)\s*(\w+)", self._code)
        return {name: "".join(kind.split()) for kind, name in declared}

    @property
    def registers_collide(self) -> bool:
        """Whether HLSL's registers of two classes have the same number, and nothing else sets the bindings."""
        registers = set(re.findall(r"register\s*\(\s*([tub])(\d+)", self._code))
        return len({number for _, number in registers}) < len(registers) and "vk::binding" not in self._code

    def copies_for_glslang(self, language: str) -> dict[str, bytes]:
        """Copies of the files that glslang accepts, if it would refuse them as they are. Lines keep their numbers."""
        copies = {file: _as_glslang_needs(file, text) for file, text in self.files.items()}
        file, main = next(iter(copies.items()))
        version = re.search(rb"(?m)^[ \t]*#[ \t]*version.*\n", main)
        if language == "glsl" and version and _NAMED.search(main) and not re.search(rb"GL_\w+include", main):
            copies[file] = _inserted(main, version.end(), b"#extension GL_GOOGLE_include_directive : enable")
        return copies if copies != self.files else {}


def _as_glslang_needs(file: str, text: bytes) -> bytes:
    """Other compilers take a byte order mark, `#include <file>` and `#pragma once`."""
    text = re.sub(rb"(?m)^([ \t]*#[ \t]*include[ \t]*)<(.+?)>", rb'\1"\2"', text.removeprefix(codecs.BOM_UTF8))
    if once := re.search(rb"(?m)^[ \t]*#[ \t]*pragma[ \t]+once.*\n", text):
        guard = b"ONCE_" + digest(file.encode(errors="replace")).encode()
        opened = text[: once.start()] + b"#ifndef %s\n" % guard
        text = _inserted(opened + text[once.end() :], len(opened), b"#define " + guard) + b"\n#endif\n"
    return text


def _inserted(text: bytes, at: int, line: bytes) -> bytes:
    return text[:at] + b"%s\n#line %d\n" % (line, text[:at].count(b"\n") + 1) + text[at:]


def read_sources(recipe: Recipe, include_dirs: Sequence[str], root: Path) -> Sources:
    """Read the shader, and each file of the tree that it includes or imports, whatever `#if` that stands under."""
    files, waiting = {}, [recipe.file]
    for file in waiting:
        files[file] = (root / file).read_bytes()
        for path, module in _NAMED.findall(files[file]) if recipe.language != "spirv" else ():
            stem = module.decode().replace(".", "/")
            names = [path.decode(errors="replace")] if path else [f"{stem}.slang", f"{stem.replace('_', '-')}.slang"]
            folders = (*map(posixpath.dirname, (file, recipe.file)), *include_dirs)
            for place in (posixpath.normpath(posixpath.join(folder, name)) for folder in folders for name in names):
                if place not in waiting and not place.startswith(("/", "../")) and (root / place).is_file():
                    waiting.append(place)
    return Sources(files)
