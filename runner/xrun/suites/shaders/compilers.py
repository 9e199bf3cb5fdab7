"""The shell commands that turn a shader into SPIR-V. A run and a bundle use the same ones.

They run in the tree's root. Each list of commands leaves a module in "$OUT", and its text in "$OUT.txt".
"""

import posixpath
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from xrun.matrix.cells import Cell
from xrun.matrix.target_keys import shader_compiler_in
from xrun.suites.shaders.constants import constant_values
from xrun.suites.shaders.model import Recipe
from xrun.suites.shaders.sources import Sources
from xrun.suites.shaders.spirv import Module

GLSLANG = "glslangValidator"
PROGRAMS = (GLSLANG, "spirv-as", "spirv-dis", "spirv-opt", "spirv-val")
_VALIDATE = 'spirv-val --target-env vulkan1.3 --scalar-block-layout --workgroup-scalar-block-layout "$OUT"'
_DISASSEMBLE = 'spirv-dis --raw-id --no-color "$OUT" -o "$OUT.txt"'
_FORGET_LANGUAGE = (
    """perl -0777 -pi -e '@w = unpack "V*"; for ($i = 5; $i < @w; $i += $w[$i] >> 16 || 1) """
    """{ $w[$i + 1] = 0 if ($w[$i] & 65535) == 3 } $_ = pack "V*", @w' "$OUT\""""
)
"""Sets the language in each OpSource to Unknown. SPIRV-Tools refuse a language that is newer than they are."""
_VULKAN_SHIFTS = ("-fvk-t-shift", "0", "0", "-fvk-u-shift", "100", "0", "-fvk-b-shift", "200", "0")
_BY_REGISTER_CLASS = {
    "glslang": ("--hlsl-iomap", "--suavb", "100", "--sib", "100", "--sub", "200"),
    "dxc": _VULKAN_SHIFTS,
    "slang": _VULKAN_SHIFTS,
}
"""HLSL numbers the registers t, u and b separately. These flags give them bindings in that order."""


def _optimiser(*passes: str) -> str:
    return f'spirv-opt --skip-validation {shlex.join(passes)} "$OUT" -o "$OUT"'


def is_optimised(cell: Cell) -> bool:
    flags = ("-O0", *cell.target.flags, *cell.profile.flags, *cell.extra_flags)
    return [flag for flag in flags if flag.startswith("-O")][-1] != "-O0"


def is_validated(cell: Cell) -> bool:
    """Whether shaders run under the validation layer. It is on where C's assertions would be."""
    return all(macro.partition("=")[0] != "NDEBUG" for macro in preprocessor_flags(cell, ())[0])


def command_of(cell: Cell) -> tuple[str, ...]:
    command = cell.target.shader_compiler
    return (GLSLANG, *command[1:]) if command[0] == "glslang" else command


def preprocessor_flags(cell: Cell, suite_flags: Sequence[str]) -> tuple[list[str], list[str]]:
    """The macros and the include folders among a C compiler's flags.

    Each macro comes once, since glslang refuses a second definition, and not every compiler has -U.
    """
    flags = iter((*cell.target.flags, *cell.profile.flags, *suite_flags, *cell.extra_flags))
    macros: dict[str, str] = {}
    folders = []
    for option, value in ((flag[:2], flag[2:] or next(flags, "")) for flag in flags if re.match("-[DUI]", flag)):
        if option == "-D":
            macros[value.partition("=")[0]] = value
        elif option == "-U":
            macros.pop(value, None)
        else:
            folders.append(value)
    return list(macros.values()), folders


@dataclass(frozen=True)
class Compilation:
    recipe: Recipe
    cell: Cell
    sources: Sources
    suite_flags: tuple[str, ...] = ()
    by_register_class: bool = False

    @cached_property
    def copies(self) -> dict[str, bytes]:
        """If there are any, the commands run in a folder that has these, and $TREE leads to all other files."""
        return self.sources.copies_for_glslang(self.recipe.language) if self.compiler == "glslang" else {}

    @property
    def command(self) -> tuple[str, ...]:
        own = command_of(self.cell)
        return (GLSLANG,) if self.recipe.language == "glsl" and shader_compiler_in(own) != "glslang" else own

    @property
    def compiler(self) -> str:
        """One of `SHADER_COMPILERS`. It is empty for a shader that comes as SPIR-V."""
        return "" if self.recipe.language == "spirv" else shader_compiler_in(self.command)

    @property
    def is_hlsl_by_glslang(self) -> bool:
        return (self.recipe.language, self.compiler) == ("hlsl", "glslang")

    def _words(self, before: list[str]) -> str:
        """The compiler with its options. The user's come last, so that they can overrule those in `before`."""
        recipe, (macros, folders) = self.recipe, preprocessor_flags(self.cell, self.suite_flags)
        defines = {each.partition("=")[0]: f"-D{each}" for each in (*macros, *recipe.defines)}
        shifts = _BY_REGISTER_CLASS[self.compiler] if self.by_register_class else ()
        folders = list(dict.fromkeys([*folders, *recipe.include_dirs]))
        own = [*self.command[1:], *(flag for compiler, flag in recipe.flags if compiler == self.compiler)]
        options = shlex.join([*before, *shifts, *defines.values(), *(f"-I{each}" for each in folders), *own])
        # These come last, so that a copy is found before its original.
        originals = (posixpath.dirname(recipe.file), *folders) if self.copies else ()
        in_tree = (f'-I"$TREE"/{shlex.quote(each or ".")}' for each in originals if not each.startswith("/"))
        return " ".join([shlex.quote(self.command[0]), options, *in_tree])

    def _glslang(self) -> list[str]:
        recipe = self.recipe
        options = ["-V", "-S", "comp", "-Od", "-g", "--auto-map-bindings", "-e", recipe.entry]
        if recipe.language == "hlsl":
            # For Vulkan 1.2, the HLSL front end writes buffers in a form that SPIR-V 1.4 has dropped.
            options += ["-D", "--target-env", "vulkan1.1"]
        else:
            options += ["--target-env", "vulkan1.2", "--source-entrypoint", "main"]
        # glslang prints errors to stdout. It may succeed without the entry point, or leave out what it cannot compile.
        complaints = {
            "Entry point not found": f"error: {recipe.file} has no function '{recipe.entry}', which `entry` names",
            "^Missing functionality": f"error: {recipe.file} has an operation that glslang would leave out",
        }
        return [
            f'{self._words(options)} {shlex.quote(self._source)} -o "$OUT" >"$OUT.log" || rm -f "$OUT"',
            *(
                f'! grep -q "{pattern}" "$OUT.log" || {{ echo {shlex.quote(message)} >>"$OUT.log"; rm -f "$OUT"; }}'
                for pattern, message in complaints.items()
            ),
            '[ -f "$OUT" ] || { cat "$OUT.log" >&2; false; }',
        ]

    @property
    def _source(self) -> str:
        return f"./{self.recipe.file}" if self.recipe.file.startswith("-") else self.recipe.file

    def _compile(self, *, optimised: bool) -> list[str]:
        source, entry = shlex.quote(self._source), self.recipe.entry
        if self.compiler == "glslang":
            return self._glslang()
        if self.compiler == "dxc":
            options = ["-spirv", "-T", "cs_6_6", "-E", entry, "-fspv-target-env=vulkan1.2"]
            options += ["-O3"] if optimised else ["-Od", "-fspv-debug=line"]
            return [f'{self._words(options)} {source} -Fo "$OUT" >&2']
        if self.compiler == "slang":
            options = ["-target", "spirv", "-fvk-use-entrypoint-name", "-preserve-params"]
            options += ["-O2"] if optimised else ["-O0", "-g1"]
            return [f'{self._words(options)} {source} -entry {shlex.quote(entry)} -stage compute -o "$OUT" >&2']
        return [f'cat {source} >"$OUT"']

    def unoptimised(self) -> list[str]:
        """Compile the shader as it is written. Its declarations are read from this module."""
        lines = self._compile(optimised=False)
        if self.compiler not in ("glslang", "dxc"):
            lines.append(f"{_DISASSEMBLE} 2>/dev/null || {_FORGET_LANGUAGE}")
        if self.recipe.language == "hlsl":
            # HLSL can pass a buffer to a function, which is valid SPIR-V only once the call is inlined.
            lines.append(f"{_VALIDATE} 2>/dev/null || {_optimiser('--legalize-hlsl')}")
        return [*lines, _VALIDATE, _DISASSEMBLE]

    def finished(self, unoptimised: Module, *, watch: bool) -> list[str]:
        """Make the module that runs, from the unoptimised one in "$IN". The folder "$AWK" has the `awk_scripts`."""
        optimised, passes = is_optimised(self.cell), []
        if optimised and self.compiler in ("dxc", "slang"):
            lines = [*self._compile(optimised=True), f"{_DISASSEMBLE} 2>/dev/null || {_FORGET_LANGUAGE}"]
        else:
            lines, passes = ['cat "$IN" >"$OUT"'], ["-O"] if optimised else []
        if constants := constant_values(self.recipe, unoptimised):
            values = " ".join(f"{number}:{text}" for number, text in constants.items())
            passes = ["--set-spec-const-default-value", values, *passes]
        if passes:
            lines.append(_optimiser(*passes))
        version = "{}.{}".format(*unoptimised.version)
        settings = f"-v entry={shlex.quote(self.recipe.entry)} -v listed={int(unoptimised.version >= (1, 4))}"
        for script in self.awk_scripts(watch=watch)[1:]:
            lines += [
                _DISASSEMBLE,
                f'awk {settings} -f "$AWK"/spirv.awk -f "$AWK"/{script.name} "$OUT.txt" >"$OUT.asm"',
                f'spirv-as --preserve-numeric-ids --target-env spv{version} "$OUT.asm" -o "$OUT"',
            ]
        if not is_validated(self.cell):
            return [*lines, _VALIDATE, _DISASSEMBLE]
        # The layer can mistake another entry point's built-ins for this one's. It names an instruction by its number,
        # and miscounts if there are line numbers, so those stay in the text alone.
        unused = _optimiser("--eliminate-dead-functions", "--eliminate-dead-variables")
        return [*lines, unused, _VALIDATE, _DISASSEMBLE, _optimiser("--strip-debug")]

    def awk_scripts(self, *, watch: bool) -> list[Path]:
        """What they all share, and then each script that changes the module."""
        wanted = {"spirv.awk": True, "for_validation.awk": is_validated(self.cell), "watch_loops.awk": watch}
        return [Path(__file__).with_name(name) for name, is_wanted in wanted.items() if is_wanted]
