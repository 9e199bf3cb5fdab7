"""The shell commands that turn a shader into SPIR-V. A run and a bundle use the same ones.

They run in the tree's root. Each list of commands leaves a module in "$OUT", and its text in "$OUT.txt".
"""

import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field

from xrun.matrix.cells import Cell
from xrun.matrix.model import shader_compiler_in
from xrun.suites.shaders.constants import constant_values
from xrun.suites.shaders.model import Recipe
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
_BY_REGISTER_CLASS = ("--hlsl-iomap", "--suavb", "100", "--sib", "100", "--sub", "200")
"""HLSL numbers the registers t, u and b separately. These flags give them bindings in that order."""


def _flags(cell: Cell) -> tuple[str, ...]:
    return (*cell.target.flags, *cell.profile.flags, *cell.extra_flags)


def is_optimised(cell: Cell) -> bool:
    return ["-O0", *(flag for flag in _flags(cell) if flag.startswith("-O"))][-1] != "-O0"


def is_validated(cell: Cell) -> bool:
    """Whether shaders run under the validation layer. It is on where C's assertions would be."""
    return not ["", *(flag for flag in _flags(cell) if re.match(r"-[DU]NDEBUG\b", flag))][-1].startswith("-D")


def command_of(cell: Cell) -> tuple[str, ...]:
    command = cell.target.shader_compiler
    return (GLSLANG, *command[1:]) if command[0] == "glslang" else command


@dataclass(frozen=True)
class Compilation:
    recipe: Recipe
    cell: Cell
    suite_flags: tuple[str, ...] = ()
    copies: Mapping[str, bytes] = field(default_factory=dict)
    """If there are any, the commands must run in a folder that holds these in place of the sources."""
    by_register_class: bool = False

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
        recipe, cell = self.recipe, self.cell
        shared = (*cell.target.flags, *cell.profile.flags, *self.suite_flags, *cell.extra_flags)
        macros = [*(flag for flag in shared if re.match(r"-[DI].", flag)), *(f"-D{each}" for each in recipe.defines)]
        # Not every compiler has -U, and glslang refuses a macro that is defined twice.
        last = {flag.partition("=")[0]: flag for flag in macros}
        if is_validated(cell):
            last.pop("-DNDEBUG", None)
        own = [*self.command[1:], *(flag for compiler, flag in recipe.flags if compiler == self.compiler)]
        includes = [f"-I{folder}" for folder in recipe.include_dirs]
        return shlex.join([self.command[0], *before, *last.values(), *includes, *own])

    def _glslang(self) -> list[str]:
        recipe = self.recipe
        options = ["-V", "-S", "comp", "-Od", "-g", "--auto-map-bindings", "-e", recipe.entry]
        if recipe.language == "hlsl":
            # For Vulkan 1.2, the HLSL front end writes buffers in a form that SPIR-V 1.4 has dropped.
            options += ["-D", "--target-env", "vulkan1.1", *(_BY_REGISTER_CLASS if self.by_register_class else ())]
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
                f'! grep -q "{pattern}" "$OUT.log" || {{ echo {shlex.quote(message)} >&2; rm -f "$OUT"; }}'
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
            options = ["-spirv", "-T", "cs_6_6", "-E", entry, "-fspv-target-env=vulkan1.2", "-fspv-preserve-bindings"]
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
            lines.append(f'{_VALIDATE} 2>/dev/null || spirv-opt --skip-validation --legalize-hlsl "$OUT" -o "$OUT"')
        return [*lines, _VALIDATE, _DISASSEMBLE]

    def finished(self, unoptimised: Module, watch_script: str) -> list[str]:
        """Make the module that runs, from the unoptimised one in "$IN". `watch_script` is a shell word, or empty."""
        optimised, passes = is_optimised(self.cell), []
        if optimised and self.compiler in ("dxc", "slang"):
            lines = [*self._compile(optimised=True), f"{_DISASSEMBLE} 2>/dev/null || {_FORGET_LANGUAGE}"]
        else:
            lines, passes = ['cat "$IN" >"$OUT"'], ["-O"] if optimised else []
        if constants := constant_values(self.recipe, unoptimised):
            passes = ["--set-spec-const-default-value", constants, *passes]
        if passes:
            lines.append(f'spirv-opt --skip-validation {shlex.join(passes)} "$OUT" -o "$OUT"')
        if watch_script:
            major, minor = unoptimised.version
            settings = f"-v entry={shlex.quote(self.recipe.entry)} -v listed={int((major, minor) >= (1, 4))}"
            settings += f" -v checked={int(is_validated(self.cell))}"
            lines += [_DISASSEMBLE, f'awk {settings} -f {watch_script} "$OUT.txt" >"$OUT.asm"']
            lines.append(f'spirv-as --preserve-numeric-ids --target-env spv{major}.{minor} "$OUT.asm" -o "$OUT"')
        # The validation layer names an instruction by its number, and miscounts if there are line numbers. So those
        # stay in the text alone.
        strip = 'spirv-opt --skip-validation {} "$OUT" -o "$OUT"'
        return [*lines, _VALIDATE, strip.format("--strip-nonsemantic"), _DISASSEMBLE, strip.format("--strip-debug")]
