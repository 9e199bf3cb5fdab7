"""The experiments, narrowest first. The first that confirms a cause ends the search.

So a row comes after all those whose cause it could hide: turning assertions off also ends a crash that comes of byte
order, and another CPU model also changes what libm computes.
"""

from xrun.explain import cpus, flags, libm, sanitizers, twins
from xrun.explain.flags import Flags, unless_by_chance
from xrun.explain.inquiry import Experiment, Inquiry


def always(q: Inquiry) -> bool:
    return True


def numeric(q: Inquiry) -> bool:
    return q.is_numeric


def optimised(q: Inquiry) -> bool:
    """A kernel may have an -O of its own."""
    sides = [q.facts, *([q.reference.facts] if q.reference else [])]
    return q.lab.plan.suite.kind == "kernels" or any(each.optimised or "clang" in each.compiler for each in sides)


def on_x87(q: Inquiry) -> bool:
    has_x87 = q.facts.arch == "i686" or any("387" in flag for flag in q.facts.flags)
    return has_x87 and q.is_numeric and not q.suspects("nan-bits")


def scalable_vectors(q: Inquiry) -> bool:
    return "sve" in q.facts.features or "rvv" in q.facts.features


def other_long_double(q: Inquiry) -> bool:
    return q.is_numeric and q.differs_in("long_double")


def another_cpu_than_the_reference(q: Inquiry) -> bool:
    return bool(q.reference and q.reference.cell.target_name != q.cell.target_name)


EXPERIMENTS = (
    Experiment("a newer CPU", "illegal-instruction", lambda q: q.case.signal == "SIGILL", cpus.newest_cpu),
    Experiment("filled local variables", "uninitialised", always, flags.automatic_variables),
    Experiment("filled heap blocks", "uninitialised", always, flags.heap_blocks),
    Experiment(
        "the other sign of char", "char-signedness", lambda q: q.differs_in("char_signed"), flags.char_sign, True
    ),
    Experiment("no flushing at start-up", "flush-to-zero", numeric, flags.start_up_flushing),
    Experiment(
        "-ffp-contract=off", "fma-contraction", lambda q: numeric(q) and optimised(q), Flags("-ffp-contract=off"), True
    ),
    Experiment("-fsigned-zeros", "signed-zero", lambda q: q.suspects("signed-zero"), Flags("-fsigned-zeros")),
    Experiment("-fno-fast-math", "fast-math", numeric, flags.fast_math, True),
    Experiment(
        "-fexcess-precision=standard", "excess-precision", on_x87, Flags("-fexcess-precision=standard", both=False)
    ),
    Experiment("SSE in place of the x87", "excess-precision", on_x87, Flags("-msse2", "-mfpmath=sse", both=False)),
    Experiment("the passing cell's libm results", "libm", lambda q: numeric(q) and q.good, libm.borrowed_answers),
    Experiment(
        "ppc64 against ppc64le", "byte-order", lambda q: q.good and q.differs_in("byte_order"), twins.byte_order, True
    ),
    Experiment(
        "this long double in the passing cell",
        "long-double",
        lambda q: q.good and other_long_double(q),
        twins.long_double_format,
    ),
    Experiment(
        "two long double formats on ppc64le",
        "long-double",
        lambda q: q.good and other_long_double(q),
        twins.long_double_twins,
    ),
    Experiment(
        "a 32-bit twin",
        "word-size",
        lambda q: q.facts.word_size == 32 and q.differs_in("word_size"),
        twins.word_size,
        True,
    ),
    Experiment("guard pages", "out-of-bounds", lambda q: q.baseline.result.buffer, sanitizers.guard_page),
    Experiment("UBSan", "unknown", always, sanitizers.ubsan),
    Experiment("-fwrapv", "signed-overflow", always, unless_by_chance(flags.wrapping), True),
    Experiment(
        "-fno-strict-aliasing", "strict-aliasing", optimised, unless_by_chance(Flags("-fno-strict-aliasing")), True
    ),
    Experiment("assertions off", "assertion", lambda q: q.case.assertion, flags.without_assertions),
    Experiment(
        "the other NDEBUG setting",
        "assert-side-effect",
        lambda q: not q.case.assertion and q.differs_in("assertions"),
        unless_by_chance(flags.other_assertion_setting),
        True,
    ),
    Experiment("other vector lengths", "vector-length", scalable_vectors, cpus.vector_lengths, True),
    Experiment(
        "another filling of the outputs",
        "uninitialised",
        lambda q: any(each.unwritten for each in q.case.outputs),
        sanitizers.second_poison,
    ),
    Experiment("AddressSanitizer", "out-of-bounds", always, sanitizers.asan),
    Experiment("other CPU models", "cpu-feature", always, cpus.other_models, True),
    Experiment(
        "other CPU models for the reference", "cpu-feature", another_cpu_than_the_reference, cpus.reference_models
    ),
    Experiment("no emulator", "emulator", cpus.on_this_cpu, cpus.without_emulator),
    Experiment("QEMU in place of the host", "cpu-feature", lambda q: q.cell.target.ssh, cpus.host_against_qemu),
    Experiment("-O0", "unknown", lambda q: q.facts.optimised, flags.unoptimised),
)
