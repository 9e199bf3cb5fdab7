"""Adds `known` entries to the text of a matrix file, and removes them.

A YAML library that loads and dumps a file loses its comments and layout. So the parser only says where things are, and
the text itself is edited.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

import yaml

from xrun.errors import Mistake
from xrun.matrix.document import BYTE_ORDER_MARK, Document, normalised, parse
from xrun.matrix.fields import listed
from xrun.matrix.writing import Entry, block_lines, flow_lines, flow_text

_LINE_END = re.compile(r"\r\n|\r|\n")


@dataclass
class _Node:
    """A value, with the indexes in the text at which it starts and ends. An alias is a node of its own."""

    event: Any
    start: int
    end: int
    children: list["_Node"] = field(default_factory=list)

    @property
    def is_flow(self) -> bool:
        return bool(getattr(self.event, "flow_style", False))

    @property
    def is_list(self) -> bool:
        return isinstance(self.event, yaml.SequenceStartEvent)


def with_known(name: str, text: str, entries: list[Entry]) -> str:
    """Return the text of a valid matrix with the entries added. Raise `Mistake` if anything else would change."""
    before = parse(name, normalised(text))
    added = yaml.load(flow_text(entries), yaml.BaseLoader)
    return _checked(before, _Editor(text, entries).edited(), _known(before) + added)


def without_known(name: str, text: str, indexes: Collection[int]) -> str:
    """Return the text of a valid matrix without these entries. Comments inside them stay."""
    before = parse(name, normalised(text))
    rest = [entry for index, entry in enumerate(_known(before)) if index not in indexes]
    return _checked(before, _Editor(text, []).without(indexes), rest)


def _checked(before: Document, edited: str, known: list[Any]) -> str:
    try:
        after = parse(before.name, normalised(edited))
    except Mistake as mistake:
        raise Mistake(f"with the new entries, the file would not load: {mistake}") from None
    if settings(after) != settings(before) or _known(after) != known:
        raise before.mistake(("known",), "xrun cannot change `known` as it is written here", quote=False)
    return edited


def settings(document: Document) -> dict[str, Any]:
    """All that a matrix says, apart from `known` and the keys that only hold anchors."""
    return {key: value for key, value in document.data.items() if key != "known" and not key.startswith(("x-", "."))}


def _known(document: Document) -> list[Any]:
    return list(listed(document.data.get("known") or []))


class _Editor:
    def __init__(self, text: str, entries: list[Entry]) -> None:
        self._text, self._entries = text, entries
        self._newline = found[0] if (found := _LINE_END.search(text)) else "\n"
        self._anchors: dict[str, _Node] = {}
        self._changes: list[tuple[int, int, str]] = []
        """Each has the start and end of the text to replace, which are equal for an insertion, and the new text."""
        self._root, self._document_end = self._read()
        keys, values = self._root.children[::2], self._root.children[1::2]
        self._pairs = {getattr(key.event, "value", ""): (key, value) for key, value in zip(keys, values, strict=True)}
        self._is_json = self._root.is_flow and getattr(keys[0].event, "style", "") == '"'
        self._margin = self._indentation(keys[0].start)

    def _read(self) -> tuple[_Node, int]:
        """Return the top mapping, and the index at which its document ends."""
        # PyYAML refuses tabs at the end of a line. As many spaces keep every index right.
        text = re.sub(r"[ \t]+(?=[\r\n]|\Z)", lambda found: " " * len(found[0]), self._text)
        open_nodes, end = [_Node(None, 0, 0)], len(text)
        events: Any = yaml.parse(text, yaml.SafeLoader)
        for event in events:
            start, stop = event.start_mark.index, event.end_mark.index
            if isinstance(event, yaml.NodeEvent):
                node = _Node(event, start, stop)
                open_nodes[-1].children.append(node)
                if event.anchor and not isinstance(event, yaml.AliasEvent):
                    self._anchors[event.anchor] = node
                if isinstance(event, yaml.CollectionStartEvent):
                    open_nodes.append(node)
            elif isinstance(event, yaml.CollectionEndEvent):
                node = open_nodes.pop()
                node.end = stop if node.is_flow else node.children[-1].end
            elif isinstance(event, yaml.DocumentEndEvent):
                end = start
        return open_nodes[0].children[0], end

    def edited(self) -> str:
        if "known" in self._pairs:
            self._add_to(*self._pairs["known"])
        elif self._root.is_flow:
            key = flow_text("known", as_json=self._is_json)
            inner = [f"  {line}" for line in self._flow_entries()]
            self._append_to_flow(self._root, [f"{key}: [", *inner, "]"])
        else:
            self._add_section()
        return self._changed()

    def without(self, indexes: Collection[int]) -> str:
        known = self._pairs["known"][1]
        known = self._anchors[known.event.anchor or ""] if isinstance(known.event, yaml.AliasEvent) else known
        for entry in (known.children[index] for index in indexes) if known.is_list else [known]:
            start, end = entry.start, entry.end
            if known.is_list and known.is_flow:
                end += len(found[0]) if (found := re.match(r"\s*,", self._text[end : known.end])) else 0
            elif known.is_list:
                start = self._text.rindex("-", known.start, start)
            comments = "".join(f"{each}{self._newline}{self._indentation(start)}" for each in self._comments_in(entry))
            beside = self._text[self._line_start(start) : start] + self._text[end : self._next_line(end)]
            if not comments and not beside.strip():
                start, end = self._line_start(start), self._next_line(end)
            self._changes.append((start, end, comments))
        # JSON allows no comma after a list's last item.
        kept = [entry for index, entry in enumerate(known.children) if index not in indexes]
        if known.is_list and known.is_flow and kept and kept[-1] is not known.children[-1]:
            comma = self._text.index(",", kept[-1].end)
            self._changes.append((comma, comma + 1, ""))
        return self._changed()

    def _comments_in(self, node: _Node) -> list[str]:
        """A comment can only stand between a node's children."""
        comments, done = [], node.start
        for child in node.children:
            comments += [*re.findall(r"#[^\r\n]*", self._text[done : child.start]), *self._comments_in(child)]
            done = child.end
        return comments + (re.findall(r"#[^\r\n]*", self._text[done : node.end]) if node.children else [])

    def _changed(self) -> str:
        pieces, done = [], 0
        for start, end, new in sorted(self._changes, key=lambda change: change[0]):
            pieces += [self._text[done:start], new]
            done = end
        return "".join([*pieces, self._text[done:]])

    def _add_section(self) -> None:
        lines, at = [f"{self._margin}known:", *self._block_entries(self._list_margin())], self._document_end
        last_key, last = self._root.children[-2:]
        while last.children:
            last = last.children[-1]
        # If the file ends inside a `|` text, a line break after it would become part of that text.
        if getattr(last.event, "style", "") in ("|", ">") and last.end == at and self._line_start(at) != at:
            at = self._line_start(last_key.start)
        self._insert_lines(at, lines)

    def _add_to(self, key: _Node, value: _Node) -> None:
        if isinstance(value.event, yaml.AliasEvent) and self._anchors[value.event.anchor or ""].is_list:
            value = self._anchors[value.event.anchor or ""]
        if value.is_list and value.is_flow:
            self._append_to_flow(value, self._flow_entries())
        elif value.is_list:
            margin = self._indentation(value.event.end_mark.index)
            self._insert_lines(self._after(value, margin), self._block_entries(margin))
        elif isinstance(value.event, yaml.ScalarEvent):
            self._fill_blank(value)
        elif value.is_flow or isinstance(value.event, yaml.AliasEvent):
            self._insert(value.start, "[")
            self._insert(value.end, f",{self._continued(self._flow_entries(), key)}]")
        else:
            self._make_block_list(value)

    def _fill_blank(self, value: _Node) -> None:
        """Put the entries in the place of nothing, `~` or `null`."""
        if self._root.is_flow:
            self._changes.append((value.start, value.end, f" [{' '.join(self._flow_entries())}]"))
            return
        self._changes.append((len(self._text[: value.start].rstrip(" ")), value.end, ""))
        self._insert_lines(self._after(value, self._margin), self._block_entries(self._list_margin()))

    def _make_block_list(self, entry: _Node) -> None:
        """Turn a single entry, written without a dash, into the first item of a list."""
        first = entry.children[0].start
        margin, end = self._indentation(first), self._after(entry, self._margin)
        self._insert(first, "- ")
        for line_end in _LINE_END.finditer(self._text, first, end):
            if line_end.end() < end and self._text.startswith(margin, line_end.end()):
                self._insert(line_end.end(), "  ")
        self._insert_lines(end, self._block_entries(margin))

    def _append_to_flow(self, node: _Node, lines: list[str]) -> None:
        """Add lines at the end of a `[list]` or a `{mapping}`."""
        closing = node.end - 1
        after_last = node.children[-1].end if node.children else closing
        has_comma = "," in re.sub(r"#[^\r\n]*", "", self._text[after_last:closing])
        if node.children and not has_comma:
            self._insert(after_last, ",")
        if self._text[self._line_start(closing) : closing].strip():
            self._insert(closing, self._continued(lines, node))
            return
        # The bracket is on a line of its own. A comment after the last item stays with that item.
        first = node.children[0].start if node.children else node.start
        is_own_line = self._line_start(first) > node.start
        margin = self._indentation(first) if is_own_line else f"{self._indentation(node.start)}  "
        lines = [*lines[:-1], f"{lines[-1]},"] if has_comma else lines
        self._insert_lines(self._line_start(closing), [margin + line for line in lines])

    def _flow_entries(self) -> list[str]:
        return flow_lines(self._entries, as_json=self._is_json)

    def _block_entries(self, margin: str) -> list[str]:
        return [margin + line for entry in self._entries for line in block_lines(entry)]

    def _continued(self, lines: list[str], node: _Node) -> str:
        """The lines, each after a line break, and indented further than the line on which `node` starts."""
        return "".join(f"{self._newline}{self._indentation(node.start)}  {line}" for line in lines)

    def _list_margin(self) -> str:
        """The indentation of a new list: that of the file's other lists, or else of its mappings."""
        blocks = [value for _, value in self._pairs.values() if value.children and not value.is_flow]
        model = next((value for value in blocks if value.is_list), blocks[0] if blocks else None)
        return self._indentation(model.event.end_mark.index) if model else f"{self._margin}  "

    def _line_start(self, index: int) -> int:
        after_break = max(self._text.rfind("\n", 0, index), self._text.rfind("\r", 0, index)) + 1
        return after_break or int(self._text.startswith(BYTE_ORDER_MARK))

    def _next_line(self, index: int) -> int:
        return found.end() if (found := _LINE_END.search(self._text, index)) else len(self._text)

    def _indentation(self, index: int) -> str:
        line = self._text[self._line_start(index) : self._next_line(index)]
        return " " * (len(line) - len(line.lstrip(" ")))

    def _after(self, node: _Node, margin: str) -> int:
        """The start of the line after a node, and after the comments below it that are indented beyond `margin`."""
        at = node.end if self._line_start(node.end) == node.end else self._next_line(node.end)
        while re.match(rf"{margin} +#", self._text[at : self._next_line(at)]):
            at = self._next_line(at)
        return at

    def _insert(self, index: int, new: str) -> None:
        self._changes.append((index, index, new))

    def _insert_lines(self, index: int, lines: list[str]) -> None:
        """Insert whole lines at the start of a line, or at the end of a file that has no final line break."""
        lead = "" if self._line_start(index) == index else self._newline
        self._insert(index, lead + "".join(line + self._newline for line in lines))
