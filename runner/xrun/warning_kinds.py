"""The kinds of gap and of advice. A matrix names them under `allow` and `known`, so a name never changes."""

from enum import StrEnum


class WarningKind(StrEnum):
    PREBUILT = "prebuilt"
    OTHER_MARCH = "other-march"
    OVERRULED_FLAG = "overruled-flag"
    GIT_IGNORED = "git-ignored"
    HOST_INTERPRETER = "host-interpreter"
    HIDDEN_FAILURE = "hidden-failure"
    PROGRAM_NOT_RUN = "program-not-run"
    OTHER_COPY = "other-copy"
    UNKNOWN_TEST_PROPERTY = "unknown-test-property"
    INVALID_TEST_PATTERN = "invalid-test-pattern"
    ALL_NAN = "all-nan"
    ALL_ZEROS = "all-zeros"
    EMPTY_OUTPUT = "empty-output"
    ALL_IGNORED = "all-ignored"
    WIDE_TOLERANCE = "wide-tolerance"
    NOTHING_COMPARED = "nothing-compared"
    ONLY_A_SWEEP = "only-a-sweep"
    UNMATCHED_GLOB = "unmatched-glob"
    BLANK_KEY = "blank-key"
    UNUSED_KNOWN = "unused-known"
    WIDE_KNOWN = "wide-known"
    MISSING_SUB_TEST = "missing-sub-test"
    MISSING_TEST = "missing-test"
    SKIPPED = "skipped"
    UNBUILT_TARGET = "unbuilt-target"
    UNSET_VARIABLE = "unset-variable"
    STORED_SECRET = "stored-secret"
    GLSLANG_HLSL = "glslang-hlsl"
    GUEST_RESTARTED = "guest-restarted"
    COVERAGE_INCOMPLETE = "coverage-incomplete"


ADVICE = {WarningKind.UNUSED_KNOWN, WarningKind.UNSET_VARIABLE, WarningKind.STORED_SECRET, WarningKind.GUEST_RESTARTED}
"""The kinds in spite of which the verdict holds. Any other kind is a gap: something was not tested as asked."""
