"""Parses YAML into plain data, and records the line of each value for error messages.

Scalars stay text, and the model converts each by its field's type. YAML's own guesses would read `1e-4` as text, `no`
as false and `12.10` as 12.1.
"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from xrun.errors import Mistake

MAX_BYTES = 2048 * 1024
"""That is room for about 20,000 cases that `xrun accept` has seen."""
MAX_DEPTH = 20
MAX_ALIASES = 1000
MAX_VALUES = 200_000

Where = tuple[str | int, ...]
"""The location of a value in a document, as the keys and list indexes that lead to it."""

BYTE_ORDER_MARK = "\ufeff"
_YAML = "tag:yaml.org,2002:"


@dataclass
class Document:
    name: str
    text: str
    data: Any = None
    lines: dict[Where, int] = field(default_factory=dict)

    def line(self, where: Where) -> int:
        """The line of a location, or of its nearest ancestor if the location is not in the file."""
        while where and where not in self.lines:
            where = where[:-1]
        return self.lines.get(where, 1)

    def mistake(self, where: Where | int, cause: str, *, quote: bool = True) -> Mistake:
        """An error for a location or a line number. It shows that line of the file, unless `quote` is False."""
        line = where if isinstance(where, int) else self.line(where)
        source = self.text.split("\n")[line - 1 : line]
        shown = f"\n  {line} | {source[0].strip()[:160]}" if quote and source and source[0].strip() else ""
        return Mistake(f"{self.name}:{line}: {cause}{shown}")


def read_text(path: Path) -> str:
    return normalised(read_as_written(path)[0])


def normalised(text: str) -> str:
    """The text without a byte order mark, and with plain line feeds."""
    return text.removeprefix(BYTE_ORDER_MARK).replace("\r\n", "\n").replace("\r", "\n")


def read_as_written(path: Path) -> tuple[str, str]:
    """Return a file's text, with its own line ends and byte order mark, and its encoding."""
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_BYTES + 1)
    except FileNotFoundError:
        raise Mistake(f"{path}: no such file. `xrun init` writes a starter matrix.") from None
    except OSError as error:
        raise Mistake(f"{path}: cannot read it: {error.strerror}") from None
    if len(raw) > MAX_BYTES:
        raise Mistake(f"{path}: a matrix file may have at most {MAX_BYTES // 1024} KiB")
    try:
        encoding = str(yaml.reader.Reader(raw).encoding)
    except yaml.reader.ReaderError as error:
        if error.encoding == "unicode":  # the bytes could be decoded, so the position counts characters
            before, cause = raw.decode(errors="replace"), f"character U+{error.character:04X} is not allowed"
        else:
            before, cause = raw.decode("latin-1"), "this is not UTF-8 or UTF-16 text"
        line = before.count("\n", 0, error.position) + 1
        raise Mistake(f"{path}:{line}: {cause}. Save the file as plain UTF-8 text.") from None
    return raw.decode(encoding), encoding


def parse(name: str, text: str) -> Document:
    document = Document(name, text)
    for number, line in enumerate(text.split("\n"), 1):
        if "\u00a0" in line.partition("#")[0] and not {'"', "'"} & set(line):
            raise document.mistake(number, "this line has a no-break space, as from a web page. Use a plain space.")
    # YAML allows tabs at the end of a line, which PyYAML does not.
    text = "\n".join(line.rstrip(" \t") if "\t" in line else line for line in text.split("\n"))
    try:
        _check_limits(document, text)
        root = yaml.compose(text, yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        raise _syntax_mistake(document, error) from None
    document.data = None if root is None else _Converter(document).convert(root, ())
    if document.data is None:
        raise Mistake(f"{name}:1: the file is empty. The smallest matrix is `targets: [x86_64, aarch64, s390x]`.")
    return document


def _check_limits(document: Document, text: str) -> None:
    """Check the depth and the number of aliases on the parser's events, before any recursive code sees the file."""
    depth = aliases = 0
    for event in yaml.parse(text, yaml.SafeLoader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        aliases += isinstance(event, yaml.AliasEvent)
        line = event.start_mark.line + 1 if event.start_mark else 1
        if depth > MAX_DEPTH:
            raise document.mistake(line, f"nested deeper than the limit of {MAX_DEPTH} levels")
        if aliases > MAX_ALIASES:
            raise document.mistake(line, f"more aliases than the limit of {MAX_ALIASES}")


def _syntax_mistake(document: Document, error: yaml.MarkedYAMLError) -> Mistake:
    mark = error.problem_mark or error.context_mark
    line = mark.line + 1 if mark else 1
    problem = error.problem or ""
    if "'\\t'" in problem:
        return document.mistake(line, "a tab, which YAML does not allow here. Use spaces.")
    if "another document" in problem:
        return document.mistake(line, "a second YAML document begins here; a matrix is one document")
    if "alias" in f"{problem} {error.context}":
        problem += ". A glob that starts with * needs quotes"
    elif error.context and error.context_mark:
        problem += f" ({error.context} from line {error.context_mark.line + 1})"
    return document.mistake(line, f"this is not valid YAML: {problem}")


class _Converter:
    def __init__(self, document: Document) -> None:
        self._document = document
        self._values = 0

    def _count(self, node: yaml.Node, depth: int) -> None:
        self._values += 1
        if self._values > MAX_VALUES:
            cause = f"with its aliases expanded, the file has more than the limit of {MAX_VALUES} values"
            raise self._mistake(node, cause)
        if depth > MAX_DEPTH:
            cause = f"an alias refers to itself, or nests deeper than the limit of {MAX_DEPTH} levels"
            raise self._mistake(node, cause)

    def _mistake(self, node: yaml.Node, cause: str) -> Mistake:
        return self._document.mistake(node.start_mark.line + 1, cause)

    def convert(self, node: yaml.Node, where: Where) -> Any:
        self._count(node, len(where))
        self._document.lines.setdefault(where, node.start_mark.line + 1)
        if not node.tag.startswith(_YAML) or "python" in node.tag:
            raise self._mistake(node, f"the tag {node.tag} means nothing here. Quote a value that starts with '!'.")
        if isinstance(node, yaml.SequenceNode):
            return [self.convert(item, (*where, index)) for index, item in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode):
            mapping = {}
            for name, (key, value) in self._pairs(node, len(where)).items():
                self._document.lines[(*where, name)] = key.start_mark.line + 1
                mapping[name] = self.convert(value, (*where, name))
            return mapping
        if "\0" in node.value:
            raise self._mistake(node, "a value cannot hold a NUL character")
        return None if node.tag == _YAML + "null" else node.value

    def _pairs(self, node: yaml.Node, depth: int) -> dict[str, tuple[yaml.Node, yaml.Node]]:
        """A mapping's entries, with merge keys applied."""
        self._count(node, depth)
        if not isinstance(node, yaml.MappingNode):
            raise self._mistake(node, "`<<` merges a mapping, or a list of mappings")
        pairs: dict[str, tuple[yaml.Node, yaml.Node]] = {}
        own: dict[str, int] = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise self._mistake(key, "a key must be a name")
            if key.tag == _YAML + "merge":
                for merged in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                    for name, pair in self._pairs(merged, depth + 1).items():
                        self._count(key, depth)
                        pairs.setdefault(name, pair)
            elif key.value in own:
                raise self._mistake(key, f"duplicate key '{key.value}'; it is first given on line {own[key.value]}")
            else:
                own[key.value] = key.start_mark.line + 1
                pairs[key.value] = (key, value)
        return pairs
