"""Generates the C that calls each kernel, and puts its prototype into the debug information."""

import re
from collections.abc import Sequence
from pathlib import Path

from xrun.compare.types import TYPES
from xrun.errors import Mistake, Unbuilt
from xrun.suites.arrays.model import Shape, mistake_at
from xrun.suites.kernels.model import Kernel

SIGNATURE = "xrun_signature_"
_PRELUDE = Path(__file__).with_name("glue.h").read_text()
_CALL_FILE = "xrun-glue"


def called(kernel: Kernel, *, as_reference: bool) -> str:
    return kernel.reference if as_reference and kernel.reference else kernel.function


def includes(kernel: Kernel) -> str:
    return "\n".join(f'#include "{header.strip("<>")}"' for header in kernel.recipe.headers)


def glue(kernels: Sequence[Kernel], *, as_reference: bool) -> bytes:
    lines = [includes(kernels[0]), _PRELUDE, f'#line 1 "{_CALL_FILE}"']
    table = []
    for index, kernel in enumerate(kernels):
        function = called(kernel, as_reference=as_reference)
        lines.append(f"XRUN_TYPE_OF(&{function}) {SIGNATURE}{index} __attribute__((used));")
        path = kernel.path if function == kernel.function else None
        if path:
            # The `sizeof` does not compile unless the function is declared, which rules out an implicit declaration.
            body = f"(void)sizeof(&{path}); return {path}();"
            lines.append(f"static const char *xrun_path_{index}(void) {{ {body} }}")
        for shape, number in kernel.calls.items():
            lines.append(f"static void xrun_call_{number:x}(void **xrun_args) {{ {_call(kernel, function, shape)} }}")
            table.append(f"{{0x{number:x}ULL, xrun_call_{number:x}, {f'xrun_path_{index}' if path else 0}}},")
    lines += ["XRUN_EXPORT const struct xrun_call xrun_calls[] = {", *table, "{0, 0, 0}};", ""]
    return "\n".join(lines).encode()


def _call(kernel: Kernel, function: str, shape: Shape) -> str:
    passed, slot = [], 0
    for kind, detail in shape:
        if kind == "const":
            passed.append(detail)
            continue
        if kind == "pointer":
            passed.append(f"XRUN_PASS(void *, xrun_args[{slot}])")
        else:
            value = f"*({TYPES[detail].c_name} *)xrun_args[{slot}]"
            passed.append(value if TYPES[detail].parts == 2 else f"XRUN_PASS({TYPES[detail].c_name}, {value})")
        slot += 1
    call = f"{function}({', '.join(passed)})"
    if kernel.returns is None:
        return f"{call};"
    returned = TYPES[kernel.returns]
    if returned.is_narrow or returned.parts == 2:  # any type of the right size will do, so the bytes are copied
        size = f"sizeof xrun_result < {returned.size} ? sizeof xrun_result : {returned.size}"
        return f"__typeof__({call}) xrun_result = {call}; __builtin_memcpy(xrun_args[{slot}], &xrun_result, {size});"
    return f"*({returned.c_name} *)xrun_args[{slot}] = ({returned.c_name}){call};"


def as_mistake(kernel: Kernel, failure: Unbuilt, *, as_reference: bool) -> Mistake | None:
    """Turn a compile error into a `Mistake` if the description caused it, and otherwise return None.

    A missing header, or an error in the generated lines, comes from the description. An error inside a header comes
    from the code under test.
    """
    first = str(failure)
    if missing := re.search(r"glue-\w+\.c\w*:\d+:\d+: fatal error: '?([^:']+)", first):
        return mistake_at(kernel.place, f"the header {missing[1]} was not found. Check `header` and `include_dirs`.")
    if not first.startswith(f"{_CALL_FILE}:"):
        return None
    said, function = first.partition("error: ")[2], called(kernel, as_reference=as_reference)
    advice = ""
    if re.search(r"undeclared|not declared|not a member|no member", said):
        advice = f" A prototype is required, and {', '.join(kernel.recipe.headers)} must give it."
    elif re.search(r"overload|unknown|resolve", said):
        advice = " For an overloaded function, write a small wrapper."
    return mistake_at(kernel.place, f"cannot call {function} as described: {said}.{advice}")
