"""Finds the functions that a C or C++ header declares, from its text alone.

The header is not compiled, since it may need include paths and generated files that only its project's build knows. A
run checks each description against the real prototype, so a mistake here cannot go unnoticed.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

_NOT_CODE = re.compile(r'(?ms)//[^\n]*|/\*.*?\*/|^[ \t]*#(?:\\\r?\n|[^\n])*|"(?:\\.|[^"\\\n])*"')
_ATTRIBUTE = re.compile(r"(?:__attribute__|__declspec)\s*\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)|\[\[.*?\]\]")
_FUNCTION = re.compile(
    r"(?s)(?P<returns>.*?[\s*&)])(?P<name>[A-Za-z_]\w*)\s*\((?P<parameters>(?:[^()]|\([^()]*\))*)\)[\w\s]*"
)
_QUALIFIERS = {"const", "volatile", "restrict", "__restrict", "__restrict__", "static", "extern", "inline", "__inline",
               "__inline__", "constexpr", "register", "enum", "std"}  # fmt: skip
_TYPES = {
    "void": "void", "float": "float32", "double": "float64", "_Float16": "float16", "__fp16": "float16",
    "float _Complex": "complex64", "double _Complex": "complex128", "float complex": "complex64",
    "double complex": "complex128", "bool": "uint8", "_Bool": "uint8", "char": "uint8", "signed char": "int8",
    "unsigned char": "uint8", "short": "int16", "unsigned short": "uint16", "int": "int32", "signed": "int32",
    "unsigned": "uint32", "long": "int64", "unsigned long": "uint64", "long long": "int64",
    "unsigned long long": "uint64", "size_t": "uint64", "ssize_t": "int64", "ptrdiff_t": "int64",
    **{f"{sign}int{bits}_t": f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)},
}  # fmt: skip
_TYPE_WORDS = {word for name in _TYPES for word in name.split()}


@dataclass(frozen=True)
class Parameter:
    name: str
    dtype: str
    """A NumPy type's name, `void`, or "" for a type that a kernel cannot be given."""
    pointers: int
    is_const: bool
    written: str


@dataclass(frozen=True)
class Function:
    name: str
    """With its namespaces."""
    returns: Parameter
    parameters: list[Parameter]
    is_defined: bool
    written: str


def functions_in(header: str, included: str = "") -> list[Function]:
    """`included` is the text of other headers, whose typedefs this one may use."""
    statements = list(_statements(header))
    types = dict(_TYPES)
    for _, text, _ in (*_statements(included), *statements):
        if found := re.fullmatch(r"typedef\s+([\w\s]+?)\s+(\w+)", text):
            types.setdefault(found[2], "int32" if found[1] == "enum" else _parameter(found[1], "", types).dtype)
    functions: dict[str, Function] = {}
    for namespace, text, has_body in statements:
        found = _FUNCTION.fullmatch(text)
        if not found or re.search(r"\b(typedef|template|using|operator|static_assert)\b|=", found["returns"]):
            continue
        words = [] if found["parameters"].strip() in ("", "void") else re.split(r",(?![^()]*\))", found["parameters"])
        parameters = [_parameter(word, f"argument{number}", types) for number, word in enumerate(words, 1)]
        name = namespace + found["name"]
        # What stands before the type may be a macro with arguments, for visibility, or one that holds the type.
        returns = _parameter(re.sub(r"\b[A-Z_0-9]+\s*\(([^()]*)\)", r"\1", found["returns"]), "", types)
        functions.setdefault(name, Function(name, returns, parameters, has_body, text))
    return list(functions.values())


def _statements(header: str) -> Iterator[tuple[str, str, bool]]:
    """Yield each declaration outside classes and functions, with its namespaces and whether a body follows it."""
    scopes: list[str] = []
    depth, text = 0, ""
    for piece in re.split(r"([{};])", _ATTRIBUTE.sub(" ", _NOT_CODE.sub(" ", header))):
        plain = " ".join(text.split())
        if depth:
            depth += {"{": 1, "}": -1}.get(piece, 0)
        elif piece == "{" and (scope := re.search(r"\b(?:extern|namespace\s*([\w:]*))$", plain)):
            scopes, text = [*scopes, f"{scope[1]}::" if scope[1] else ""], ""
        elif piece == "{":
            depth = 1
            if "(" in plain:
                yield "".join(scopes), plain, True
                text = ""
        elif piece == "}":
            scopes, text = scopes[:-1], ""
        elif piece == ";":
            yield "".join(scopes), plain, False
            text = ""
        else:
            text += f" {piece}"


def _parameter(written: str, default_name: str, types: dict[str, str]) -> Parameter:
    """Without a `default_name`, the text is a type alone."""
    text = re.sub(r"\[[^]]*\]", "*", written.partition("=")[0])
    words = [word for word in re.findall(r"\w+", text) if word not in _QUALIFIERS]
    # A word in capitals beside a type is a macro, such as one for `restrict` or for visibility.
    if any(word in types or word in _TYPE_WORDS for word in words):
        is_name = [bool(default_name) and at == len(words) - 1 for at in range(len(words))]
        words = [word for word, last in zip(words, is_name, strict=True) if last or word in types or not word.isupper()]
    has_name = default_name and len(words) > 1 and words[-1] not in _TYPE_WORDS
    name = words.pop() if has_name else default_name
    spelled = " ".join(word for word in words if word != "int" or len(words) == 1)
    dtype = "" if re.search(r"[(&<]|\.\.\.", text) else types.get(spelled, "")
    return Parameter(
        name, dtype, text.count("*"), bool(re.search(r"\bconst\b[^*]*\*", text)), " ".join(written.split())
    )
