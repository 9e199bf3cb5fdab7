"""Writes values and `known` entries as YAML. An entry's values are texts, lists of texts, and mappings of either."""

import json
import re
import sys
from typing import Any

import yaml

Entry = dict[str, Any]

_LONGEST_LINE = 100
_LONGEST_KEY = 1000
_PLAIN = re.compile(r"(?!- )[\w./$-][\w./=+$-]*( [\w./=+$-]+)*", re.ASCII)


def block_lines(entry: Entry) -> list[str]:
    """The entry as an item of a block list, not yet indented."""
    lines = mapping_lines(entry)
    return [f"- {lines[0]}", *(f"  {line}" for line in lines[1:])]


def mapping_lines(mapping: dict[str, Any]) -> list[str]:
    lines = []
    for name, value in mapping.items():
        key = flow_text(name)
        # YAML looks no further than 1,024 characters for a key's colon, unless a question mark announces the key.
        lines += [f"? {key}"] if len(key) > _LONGEST_KEY else []
        start = ":" if len(key) > _LONGEST_KEY else f"{key}:"
        if isinstance(value, dict):
            lines += [start, *(f"  {line}" for line in mapping_lines(value))]
        elif isinstance(value, list) and len(f"{start} {flow_text(value)}") > _LONGEST_LINE:
            lines += [start, *(f"  - {flow_text(item)}" for item in value)]
        else:
            lines.append(f"{start} {flow_text(value)}")
    return lines


def flow_lines(entries: list[Entry], *, as_json: bool) -> list[str]:
    """The entries as items of a `[list]`, with commas between them. A long value gets a line for each name."""
    texts = []
    for entry in entries:
        pairs = []
        for key, value in entry.items():
            text = flow_text(value, as_json=as_json)
            if isinstance(value, list) and len(text) > _LONGEST_LINE:
                text = "[" + ",".join(f"\n  {flow_text(item, as_json=as_json)}" for item in value) + "]"
            elif isinstance(value, dict) and len(text) > _LONGEST_LINE:
                items = (flow_text({name: each}, as_json=as_json)[1:-1] for name, each in value.items())
                text = "{" + ",".join(f"\n  {item}" for item in items) + "}"
            pairs.append(f"{flow_text(key, as_json=as_json)}: {text}")
        texts.append(f"{{{', '.join(pairs)}}}")
    return ",\n".join(texts).split("\n")


def flow_text(value: Any, *, as_json: bool = False) -> str:
    """A value on one line. With `as_json`, everything is quoted, so that a matrix in JSON stays JSON."""
    if isinstance(value, dict):
        texts = {flow_text(key, as_json=as_json): flow_text(each, as_json=as_json) for key, each in value.items()}
        pairs = (f"{'? ' * (len(key) > _LONGEST_KEY)}{key}: {text}" for key, text in texts.items())
        return f"{{{', '.join(pairs)}}}"
    if isinstance(value, list):
        return f"[{', '.join(flow_text(item, as_json=as_json) for item in value)}]"
    if isinstance(value, bool):
        return json.dumps(value)
    if not isinstance(value, str):
        return repr(value)
    if as_json:
        # JSON writes an emoji as two escapes, which YAML would not join. So only what is unprintable is escaped.
        return '"' + "".join(json.dumps(each, ensure_ascii=not each.isprintable())[1:-1] for each in value) + '"'
    if _PLAIN.fullmatch(value) and yaml.safe_dump([str(value)], width=sys.maxsize) == f"- {value}\n":
        return value
    return yaml.safe_dump(str(value), default_style='"', allow_unicode=True, width=sys.maxsize).rstrip("\n")
