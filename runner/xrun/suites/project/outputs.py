"""The files that a case writes to $XRUN_OUT."""

import io
import os
from pathlib import Path

import numpy as np

from xrun.compare.types import TYPES, Array, ElementType, bits_of, type_of
from xrun.errors import Mistake
from xrun.globs import matches
from xrun.record.model import Status, grouped
from xrun.suites.base import JobContext, Output
from xrun.suites.project.built import BuiltProject
from xrun.suites.project.patterns import after_ignore
from xrun.suites.project.settings import PrintingSuite, ProjectSuite


def text_output(context: JobContext[PrintingSuite], name: str, text: str) -> Output:
    kept, lost = after_ignore(context, text)
    return Output(name, "text", (), context.session.spool.put(kept), ignored=lost)


def files_in(project: BuiltProject, folder: Path) -> tuple[Output, ...]:
    outputs = []
    for path in sorted(folder.rglob("*")):
        name = str(path.relative_to(folder))
        if not path.is_symlink():
            if path.is_file():
                outputs.append(_file(project, name, path.read_bytes()))
        # Without this, whatever the link leads to would silently go uncompared.
        elif not _leads_into(path, folder):
            damage = "it is a link that leads to no file in $XRUN_OUT; copy the file there"
            outputs.append(Output(name, "uint8", (0,), "", damage=damage))
    return tuple(outputs)


def _leads_into(link: Path, folder: Path) -> bool:
    return os.path.exists(link) and link.resolve().is_relative_to(folder.resolve())


def _file(project: BuiltProject, name: str, data: bytes) -> Output:
    context = project.context
    put, order = context.session.spool.put, ">" if context.facts.byte_order == "big" else "<"
    declared = next((TYPES[dtype] for glob, dtype in context.suite.outputs.items() if matches(name, [glob])), None)
    name = name if name != "stdout" else "./stdout"
    try:
        if name.endswith(".npy"):
            array = _npy(data)
            dtype, bits = _elements(array, declared, order)
            return Output(name, dtype, array.shape, put(bits), exact=array.dtype.kind == "b")
        if declared:
            return Output(name, declared.name, (len(data) // declared.size,), put(_raw(data, declared, order)))
    except ValueError as damage:
        return Output(name, "uint8", (len(data),), put(data), damage=str(damage))
    if b"\0" not in data and (text := data.decode(errors="ignore")).encode() == data:
        return text_output(context, name, project.tidy(text))
    return Output(name, "uint8", (len(data),), put(data), exact=True)


def _npy(data: bytes) -> Array:
    file = io.BytesIO(data)
    try:
        array: Array = np.lib.format.read_array(file, allow_pickle=False)
    except Exception as error:  # NumPy's header parser lets through errors of many kinds
        raise ValueError(f"the file is cut off or damaged: {error}") from None
    if extra := len(data) - file.tell():
        raise ValueError(f"{extra:,} bytes follow the array that its header describes; write one array to a file")
    return array


def _elements(array: Array, declared: ElementType | None, order: str) -> tuple[str, bytes]:
    if declared and declared.is_narrow and array.dtype.kind in "uV" and array.itemsize == declared.size:
        bits = array.view(f"{order}u{declared.size}") if array.dtype.kind == "V" else array
        return declared.name, bits_of(bits).tobytes()
    array = array.view(np.uint8) if array.dtype.kind == "b" else array
    try:
        return type_of(array.dtype).name, bits_of(array).tobytes()
    except Mistake:
        hint = " If it is bfloat16 or float8, say so under `outputs`." if array.dtype.kind == "V" else ""
        raise ValueError(f"it holds {array.dtype.str}, which xrun cannot compare.{hint}") from None


def _raw(data: bytes, declared: ElementType, order: str) -> bytes:
    if not data:
        raise ValueError("the file is empty")
    if len(data) % declared.size:
        raise ValueError(f"the file is cut off: {len(data)} bytes are no whole number of {declared.name} elements")
    return np.frombuffer(data, f"{order}u{declared.unit}").astype(declared.bits_type).tobytes()


def require_declared(context: JobContext[ProjectSuite], cases: list[str]) -> None:
    """Check that some case wrote each of the suite's `outputs`. Otherwise all cells could agree by writing nothing.

    If several cases ran, only the reference cell is checked. Its results then show which case must write which file.
    """
    by_test = grouped(context.observations.values(), lambda each: each.result.parent or each.result.case)
    seen = [each for case in cases for each in by_test.get(case, ())]
    ran = [each for each in seen if each.ran]
    whole = all(map(context.job.wants, cases)) and by_test.keys() >= set(cases)
    whole &= all(each.ran or each.result.status is Status.SKIPPED for each in seen)
    if ran and whole and (len(cases) == 1 or len(ran) == 1 or context.job.as_reference):
        names = [output.name for each in ran for output in each.outputs]
        absent = [glob for glob in context.suite.outputs if not any(matches(name, [glob]) for name in names)]
        ran[-1].outputs += tuple(Output(glob, "uint8", (0,), "", damage="no such file was written") for glob in absent)
