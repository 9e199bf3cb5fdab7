"""The kinds of warning. A matrix names them under `allow`, so a name never changes."""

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
    UNSET_VARIABLE = "unset-variable"
    STORED_SECRET = "stored-secret"
