"""Adding `known` entries to a matrix file, in each way that it can be written."""

import json
import re
from pathlib import Path

import pytest

from xrun.errors import Mistake, Unavailable
from xrun.matrix.document import MAX_BYTES, read_as_written
from xrun.matrix.editing import with_known, without_known
from xrun.matrix.saving import replace_text
from xrun.suites.kinds import load_matrix

NEW = [{"case": "b", "reason": "new"}]
T = "targets: s390x\n"
BLOCK = "  - case: b\n    reason: new\n"
FLOW = "{case: b, reason: new}"

# What stands between « and » is added.
LAYOUTS = {
    "absent": f"# top\n{T}# end\n«known:\n{BLOCK}»",
    "no final line break": f"\ntargets: s390x  # why«\nknown:\n{BLOCK}»",
    "end marker": f"%YAML 1.1\n---\n{T}«known:\n{BLOCK}»...\n# after\n",
    "four spaces": "targets:\n    s390x:\n«known:\n    - case: b\n      reason: new\n»",
    "lists at the margin": "targets:\n- s390x\n«known:\n- case: b\n  reason: new\n»",
    "all indented": f"  {T}«  known:\n    - case: b\n      reason: new\n»",
    "ends in a text": f"{T}«known:\n{BLOCK}»reference: |\n  x86_64",
    "tabs": f"targets: s390x\t\nknown:\t\n«{BLOCK}»",
    "blank": f"known:  # none\n  # - case: x\n«{BLOCK}»\n# next\n{T}",
    "blank at the end": f"{T}known:«\n{BLOCK}»",
    "block": f"known:\n  # old\n  - reason: old  # why\n    # more\n«{BLOCK}»\n# next\n{T}",
    "block at the margin": f"known:\n- {{reason: old}}\n«- case: b\n  reason: new\n»# next\n{T}",
    "block with a text": f"known:\n  - reason: |\n      old\n\n«{BLOCK}»{T}",
    "block with a blank key": f"known:\n  - reason: old\n    cell:\n«{BLOCK}»{T}",
    "block with aliases": f"x-a: &a {{reason: old}}\nknown: &k\n  - <<: *a\n  - *a\n«{BLOCK}»{T}",
    "alias of a list": f"x-k: &k\n  - reason: old\n«{BLOCK}»{T}known: *k\n",
    "alias of an entry": f"x-a: &a {{reason: old}}\nknown: «[»*a«,\n  {FLOW}]»\n{T}",
    "empty flow": f"known: [«\n  {FLOW}»]  # none\n{T}",
    "flow": f"known: [{{reason: old}}«,\n  {FLOW}»]\n{T}",
    "flow on lines": f"known: [\n    {{reason: old}}«,»  # a, b\n«    {FLOW}\n»]\n{T}",
    "flow with a last comma": f"known: [\n  {{reason: old}},\n«  {FLOW},\n»]\n{T}",
    "one flow entry": f"known: «[»{{reason: old}}«,\n  {FLOW}]»\n{T}",
    "one block entry": f"known:\n  «- »reason: old\n«  »  # why\n«  »  cell: s390x\n«{BLOCK}»{T}",
    "all in braces": f"{{targets: s390x«,\n  known: [\n    {FLOW}\n  ]»}}\n",
}


@pytest.mark.parametrize(("mark", "newline"), [("", "\n"), ("\ufeff", "\r\n")], ids=["plain", "windows"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_only_the_entries_are_added(layout, mark, newline):
    parts = (mark + LAYOUTS[layout].replace("\n", newline)).replace("»", "«").split("«")
    assert with_known("m", "".join(parts[::2]), NEW) == "".join(parts)


@pytest.mark.parametrize("null", ["~", "null"])
def test_null_gives_way(null):
    assert with_known("m", f"known: {null}  # none\n{T}", NEW) == f"known:  # none\n{BLOCK}{T}"


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("old", [{}, {"known": []}, {"known": None}, {"known": [{"reason": "old"}]}])
def test_json_stays_json(old, indent):
    edited = with_known("m", json.dumps({"targets": "s390x", **old}, indent=indent), NEW)
    assert json.loads(edited) == {"targets": "s390x", "known": (old.get("known") or []) + NEW}


@pytest.mark.parametrize("text", [T, f"{T}known: []\n", '{"targets": "s390x"}'])
def test_any_name_is_read_back_as_it_was(tmp_path, text):
    names = ["no", "null", "~", "1e3", "a: b", "a #b", "*a", "=", "<<", "[a, b]", "'", '"\\', " a ", "a\nb", "a\tb"]
    names += ["é", "\U0001f600", "a\u00a0b", "\x1b[0m", "\u2028", "\x85", "2024-01-01", "long " * 40]
    entries = [{"case": names, "tolerance": {"atol": 1e-7}, "reason": "x"}, *({"reason": name} for name in names)]
    (_, first), *rest = load_matrix(tmp_path / "m", text=with_known("m", text, entries)).known
    assert list(first.case) == [entry.reason for _, entry in rest] == names and first.tolerance.atol == 1e-7


def test_entries_that_come_from_a_merge_key_are_not_lost():
    with pytest.raises(Mistake, match="cannot change `known`"):
        with_known("m", f"x-a: &a {{known: [{{reason: old}}]}}\n<<: *a\n{T}", NEW)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_the_link_the_mode_and_the_encoding_stay(tmp_path, encoding):
    real, link = tmp_path / "real.yaml", tmp_path / "matrix.yaml"
    real.write_bytes(f"\ufeff{T}".encode(encoding))
    real.chmod(0o640)
    link.symlink_to(real)
    text, found = read_as_written(link)
    replace_text(link, text, with_known("m", text, NEW), found)
    assert real.read_bytes() == f"\ufeff{T}known:\n{BLOCK}".encode(encoding)
    assert link.is_symlink() and real.stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize(
    ("mode", "old", "new", "words"),
    [(0o444, T, "", "read-only"), (0o644, "other", "", "just changed"), (0o644, T, "#" * (MAX_BYTES + 1), "2048 KiB")],
    ids=["read-only", "changed", "too large"],
)
def test_a_file_that_must_not_be_written(tmp_path, mode, old, new, words):
    (path := tmp_path / "matrix.yaml").write_text(T)
    path.chmod(mode)
    with pytest.raises((Mistake, Unavailable), match=words):
        replace_text(path, old, new, "utf-8")
    assert path.read_text() == T and list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("layout", [name for name in LAYOUTS if name != "ends in a text"])
def test_an_entry_that_was_added_can_be_removed(layout):
    text = LAYOUTS[layout].replace("«", "").replace("»", "")
    before = load_matrix(Path("m"), text=text)
    edited = without_known("m", text, [len(before.known) - 1])
    assert [entry for _, entry in load_matrix(Path("m"), text=edited).known] == [
        entry for _, entry in before.known[:-1]
    ]
    assert re.findall("#.*", edited) == re.findall("#.*", text)


def test_the_comments_of_a_removed_entry_stay():
    text = f"known:\n  - reason: a  # see bug 7\n    # and bug 8\n    case: '#1'\n  - reason: b\n{T}"
    edited = without_known("m", text, [0])
    assert re.findall("#.*|reason.*", edited) == ["# see bug 7", "# and bug 8", "reason: b"]
