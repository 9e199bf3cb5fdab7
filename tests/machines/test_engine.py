"""How a container engine's account of a build is read."""

from xrun.machines.engine import error_in, in_whole_lines

FAILURE = {"error": "returned a non-zero code: 100"}


def on_stderr(piece):
    return {"stream": f"\x1b[91m{piece}\x1b[0m"}


def lines_of(events):
    return [line for event in events for line in event.get("stream", "").splitlines() if line]


def test_a_message_that_arrives_in_pieces_is_one_line():
    pieces = [
        {"stream": "Reading package lists..."},
        on_stderr("E"),
        on_stderr(": "),
        {"stream": " Done\n"},
        on_stderr("Unable to locate package no-such-package"),
        on_stderr("\n"),
    ]
    assert lines_of(in_whole_lines(pieces)) == [
        "Reading package lists... Done",
        "E: Unable to locate package no-such-package",
    ]


def test_an_unfinished_line_comes_before_the_failure():
    *output, last = in_whole_lines([on_stderr("sh: cc: not found"), FAILURE])
    assert (lines_of(output), last) == (["sh: cc: not found"], FAILURE)


def test_a_failure_is_read_from_either_field():
    failure = {"errorDetail": {"code": 100, "message": "no such package"}}
    *output, last = in_whole_lines([on_stderr("sh: cc: not found"), failure])
    assert (lines_of(output), error_in(last)) == (["sh: cc: not found"], "no such package")
    assert error_in(FAILURE) == FAILURE["error"] and "100" in error_in({"errorDetail": {"code": 100}})
    assert not error_in({"stream": "error: only a word in the output"})
