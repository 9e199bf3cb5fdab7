"""Checks each case and writes its record to the file of inputs that the executor reads."""

import math
import struct
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import numpy as np

from xrun.api import Case, Const, InOut, Out, Sweep
from xrun.cache import key
from xrun.compare.types import TYPES, Array, bits_of, rounded, type_of
from xrun.errors import Mistake, did_you_mean
from xrun.spool import Spool
from xrun.suites.arrays.model import Argument, ArrayCase, Callee, Role, SweepRange, Use, place_of, poisons
from xrun.tolerance import Tolerance

MAX_ARGUMENTS = 64
MAX_BYTES = 1 << 33
HEADER = struct.Struct("<9Q")
ARGUMENT = struct.Struct("<6Q")
FAMILIES = ("unsigned", "signed", "float")
"""In the order of `enum family` in harness.c."""
_BLOCK = 1 << 20


def write_case(file: IO[bytes], spool: Spool, kernel: Callee, case: Case | Sweep) -> ArrayCase:
    name = f"{kernel.name}[{case.name}]" if case.name != "" else kernel.name
    if not name.isprintable():
        raise Mistake(f"a case's name must be one line of printable text, not {case.name!r}")
    if not isinstance(case.args, Mapping) or len(case.args) > MAX_ARGUMENTS:
        raise Mistake(
            f"`args` must be a mapping from names to at most {MAX_ARGUMENTS} arguments, in the function's order"
        )
    values: list[tuple[Argument, bytes | Array]] = []
    shape: list[tuple[str, str]] = []
    for position, (label, value) in enumerate(case.args.items()):
        if isinstance(value, Const):
            shape.append(("const", str(value.expression)))
            continue
        try:
            argument, data, use = _argument(str(label), value)
        except Mistake as mistake:
            raise Mistake(f"argument '{label}' of {name}: {mistake}") from None
        values.append((argument, data))
        shape.append(("scalar", argument.dtype) if argument.role is Role.SCALAR else ("pointer", ""))
        if (position, *use) not in kernel.uses:
            kernel.uses[position, *use] = Use(str(label), name, place_of(*case.place))
    if kernel.returns:
        if "return" in case.args:
            raise Mistake("'return' is the name of the function's result, and cannot name an argument")
        values.append((Argument("return", Role.OUT, kernel.returns, (), "C", TYPES[kernel.returns].size), b""))
    arguments = tuple(argument for argument, _ in values)
    sweep, swept, lanes = None, 0, 1
    if isinstance(case, Sweep):
        sweep, swept, lanes = _sweep(case, arguments)
        arguments = tuple(_in_lanes(argument, lanes) for argument in arguments)
    outputs = tuple(argument for argument in arguments if argument.role >= Role.OUT)
    if not outputs:
        other_way = "" if kernel.takes_groups else ", or give @kernel `returns`"
        raise Mistake(f"{name} has no output to compare: pass Out(...) or InOut(...){other_way}")
    if (signature := tuple(shape)) not in kernel.calls:
        kernel.calls[signature] = int(key(kernel.name, signature)[:15], 16)
    offset, groups = file.tell(), _groups(case.groups, kernel)
    file.write(HEADER.pack(kernel.calls[signature], len(values), kernel.align, kernel.padding, *groups, swept, lanes))
    write_arguments(file, zip(arguments, (data for _, data in values), strict=True))
    expected = _expected(spool, case.expect, outputs) if isinstance(case, Case) and case.expect is not None else {}
    tolerance = _tolerance(case.tolerance, outputs, sweeps=sweep is not None)
    return ArrayCase(name, kernel.name, offset, file.tell(), arguments, outputs, expected, tolerance, sweep, groups)


def _groups(given: Any, kernel: Callee) -> tuple[int, int, int]:
    if not kernel.takes_groups:
        if given is not None:
            raise Mistake(f"`groups` is for shaders, and {kernel.name} is a @kernel")
        return 0, 0, 0
    if given is None:
        raise Mistake("a shader's case needs `groups`, the number of workgroups to run, as in groups=(32, 1, 1)")
    counts = tuple(given) if isinstance(given, Iterable) else (given,)
    if not 1 <= len(counts) <= 3 or not all(isinstance(n, int | np.integer) and 0 < n < 2**32 for n in counts):
        raise Mistake(f"`groups` is one to three whole numbers, each at least 1, not {given!r}")
    x, y, z = (*map(int, counts), 1, 1)[:3]
    return x, y, z


def write_arguments(file: IO[bytes], arguments: Iterable[tuple[Argument, bytes | Array]]) -> None:
    for argument, data in arguments:
        if argument.role is Role.NULL:
            file.write(ARGUMENT.pack(Role.NULL, 0, 1, 0, 0, 0))
            continue
        kind = TYPES[argument.dtype]
        repeat = (2**64 - 1) // (256**kind.unit - 1)
        first, second = poisons(kind)
        family = FAMILIES.index("unsigned" if kind.is_narrow or kind.parts > 1 else kind.family)
        file.write(ARGUMENT.pack(argument.role, family, kind.unit, argument.size, first * repeat, second * repeat))
        file.write(data if isinstance(data, bytes) else data.data)


def read_case(path: Path, case: ArrayCase) -> tuple[bytes, dict[str, Array]]:
    """Read a case's record. Returns its header, and the bits of each argument that has a value before the call."""
    with path.open("rb") as file:
        file.seek(case.offset)
        header, values = file.read(HEADER.size), {}
        for argument in case.arguments:
            file.read(ARGUMENT.size)
            if argument.role not in (Role.NULL, Role.OUT):
                values[argument.name] = TYPES[argument.dtype].bits(file.read(argument.size))
    return header, values


def _argument(name: str, value: Any) -> tuple[Argument, bytes | Array, tuple[str, Any]]:
    """Check one argument. Returns it with its bytes, and with what must later be checked against the prototype."""
    if value is None:
        return Argument(name, Role.NULL), b"", ("null", None)
    if isinstance(value, Out):
        kind = type_of(value.dtype)
        shape = tuple(value.shape) if isinstance(value.shape, Iterable) else (value.shape,)
        if not all(isinstance(n, int | np.integer) and n >= 0 for n in shape) or value.order not in ("C", "F"):
            raise Mistake(f'Out takes a type, a shape of whole numbers and an order, "C" or "F"; got {value}')
        shape = tuple(map(int, shape))
        if (size := math.prod(shape) * kind.size) > MAX_BYTES:
            raise Mistake(f"an output may have at most {MAX_BYTES >> 30} GiB")
        return Argument(name, Role.OUT, kind.name, shape, value.order, size), b"", ("array", kind.name)
    if isinstance(value, InOut | np.ndarray):
        array = value.array if isinstance(value, InOut) else value
        if not isinstance(array, np.ndarray):
            raise Mistake(f"InOut takes a NumPy array, not {type(array).__name__}")
        kind = type_of(array.dtype)
        order = "F" if array.flags.f_contiguous and not array.flags.c_contiguous else "C"
        role = Role.INOUT if isinstance(value, InOut) else Role.IN
        argument = Argument(name, role, kind.name, array.shape, order, array.nbytes)
        return argument, bits_of(array, order), ("array", kind.name)
    if isinstance(value, int) and not -(2**63) <= value < 2**64:
        raise Mistake(f"{value} does not fit any C integer type")
    if isinstance(value, int):
        dtype, data = ("int64" if value < 2**63 else "uint64"), (value % 2**64).to_bytes(8, "little")
        return Argument(name, Role.SCALAR, dtype, (), "C", 8), data, ("number", int(value))
    if isinstance(value, float | complex | np.generic):
        scalar = np.asarray(value)
        kind = type_of(scalar.dtype)
        use: tuple[str, Any] = ("complex", None) if kind.parts == 2 else ("number", scalar.item())
        if kind.is_narrow:
            use = ("bits", kind.name)
        return Argument(name, Role.SCALAR, kind.name, (), "C", kind.size), bits_of(scalar), use
    others = "use a number, a NumPy array, Out, InOut or None"
    hint = "for a C expression, use Const" if isinstance(value, str) else others
    raise Mistake(f"a {type(value).__name__} cannot be passed; {hint}")


def _output_named(name: str, outputs: tuple[Argument, ...], what: str) -> Argument:
    for output in outputs:
        if output.name == name:
            return output
    hint = did_you_mean(str(name), (output.name for output in outputs))
    raise Mistake(f"`{what}` names '{name}', which is not an output. {hint}")


def _expected(spool: Spool, expect: Mapping[str, Any], outputs: tuple[Argument, ...]) -> dict[str, str]:
    if not isinstance(expect, Mapping):
        raise Mistake(f'`expect` must be a mapping from output names, as in expect={{"{outputs[0].name}": ...}}')
    digests = {}
    for name, values in expect.items():
        output = _output_named(name, outputs, "expect")
        try:
            array = np.asarray(values)
            if values is None:
                raise Mistake("it is None")
            if array.shape != output.shape:
                if array.ndim and array.squeeze().shape != tuple(n for n in output.shape if n != 1):
                    raise Mistake(f"it has shape {array.shape}, and the output has {output.shape}")
                array = array.reshape(output.shape) if array.ndim else np.broadcast_to(array, output.shape)
            digests[name] = spool.put(rounded(array, TYPES[output.dtype]).view(np.uint8).data)
        except (Mistake, ValueError, TypeError, OverflowError) as error:
            raise Mistake(f"the expected value of '{name}' cannot be used: {error}") from None
    return digests


def _tolerance(given: Any, outputs: tuple[Argument, ...], *, sweeps: bool) -> Tolerance | dict[str, Tolerance] | None:
    if given is None:
        return None
    by_name = dict(given) if isinstance(given, Mapping) else {output.name: given for output in outputs}
    for name, tolerance in by_name.items():
        if not isinstance(tolerance, Tolerance):
            raise Mistake(f"`tolerance` must be a Tolerance, as in Tolerance(ulp=1), not {given!r}")
        shape = _output_named(name, outputs, "tolerance").shape
        if sweeps and (tolerance.cosine or isinstance(tolerance.atol, np.ndarray)):
            raise Mistake(
                "a sweep is compared block by block, so its tolerance cannot have `cosine` or an array `atol`"
            )
        if isinstance(tolerance.atol, np.ndarray) and tolerance.atol.shape != shape:
            try:
                np.broadcast_to(tolerance.atol, shape)
            except ValueError:
                raise Mistake(f"`atol` has shape {tolerance.atol.shape}, and the output '{name}' has {shape}") from None
    return given if isinstance(given, Tolerance) else by_name


def _sweep(sweep: Sweep, arguments: tuple[Argument, ...]) -> tuple[SweepRange, int, int]:
    """Check a sweep. Returns its range, the position of the swept argument, and the number of lanes.

    A sweep over a scalar makes many calls in each round, and each call writes to its own lane of the outputs.
    """
    names = [argument.name for argument in arguments]
    if sweep.over not in names:
        raise Mistake(f"`over` names '{sweep.over}', which is not an argument. {did_you_mean(str(sweep.over), names)}")
    swept = arguments[names.index(sweep.over)]
    if swept.role in (Role.NULL, Role.OUT) or TYPES[swept.dtype].size > 4 or not swept.size:
        raise Mistake(f"'{sweep.over}' must be a NumPy scalar or array of up to 32 bits, such as np.float32(0)")
    if any(argument.role is Role.INOUT and (argument is not swept) for argument in arguments):
        raise Mistake("in a sweep, only the swept argument can be InOut")
    patterns = 256 ** TYPES[swept.dtype].size
    start, stop = int(sweep.start), patterns if sweep.stop is None else int(sweep.stop)
    length = math.prod(swept.shape)
    if not 0 <= start < stop <= patterns or (stop - start) % length:
        raise Mistake(f"the range {start} to {stop} must lie within 0 to {patterns}, and divide into calls of {length}")
    lanes = math.gcd(stop - start, 4096) if swept.role is Role.SCALAR else 1
    per_round = length * lanes
    block = max(1, _BLOCK // per_round) * per_round
    return SweepRange(sweep.over, start, stop, per_round, block), names.index(sweep.over), lanes


def _in_lanes(argument: Argument, lanes: int) -> Argument:
    if argument.role is not Role.OUT or lanes == 1:
        return argument
    return replace(argument, shape=(lanes, *argument.shape), size=lanes * argument.size)
