"""The experiments, with the most specific first. The first one that confirms a cause ends the search.

So a row must come after every row whose cause it could hide. For example, turning assertions off also ends a crash that
byte order causes, and another CPU model also changes what libm computes.
"""

from xrun.explain import conditions as when
from xrun.explain import cpus, flags, libm, nans, sanitizers, twins
from xrun.explain.flags import WithFlags, layout_checked
from xrun.explain.inquiry import Experiment as Row
from xrun.explain.inquiry import in_own_code

EXPERIMENTS = (
    Row("a newer CPU", "illegal-instruction", when.illegal_instruction, cpus.newest_cpu, changes="run"),
    Row("filled local variables", "uninitialised", when.always, in_own_code(flags.automatic_variables)),
    Row("filled heap blocks", "uninitialised", when.always, flags.heap_blocks, changes="run"),
    Row("the other sign of char", "char-signedness", when.other_char, flags.char_sign, decisive=True),
    Row("no flushing at start-up", "flush-to-zero", when.numeric, flags.start_up_flushing),
    Row("-ffp-contract=off", "fma-contraction", when.may_fuse, WithFlags("-ffp-contract=off"), decisive=True),
    Row("-fsigned-zeros", "signed-zero", when.zeros_differ, WithFlags("-fsigned-zeros")),
    Row("-fno-fast-math", "fast-math", when.numeric, flags.fast_math, decisive=True),
    Row("-fexcess-precision=standard", "excess-precision", when.on_x87, flags.standard_precision),
    Row("SSE in place of the x87", "excess-precision", when.on_x87, WithFlags("-msse2", "-mfpmath=sse", both=False)),
    Row("the passing cell's libm results", "libm", when.numeric_and_passes_elsewhere, libm.replay_results),
    Row("ppc64 against ppc64le", "byte-order", when.other_byte_order, twins.byte_order, decisive=True),
    Row("this long double in the passing cell", "long-double", when.other_long_double, in_own_code(twins.long_double)),
    Row("two long double formats on ppc64le", "long-double", when.other_long_double, twins.long_double_twins),
    Row("a 32-bit twin", "word-size", when.narrower_words, twins.word_size, decisive=True),
    Row("guard pages", "out-of-bounds", when.crossed_bounds, sanitizers.guard_page, changes="run"),
    Row("UBSan", "unknown", when.always, in_own_code(sanitizers.ubsan)),
    Row("-fwrapv", "signed-overflow", when.always, layout_checked(flags.wrapping), decisive=True),
    Row("-fno-strict-aliasing", "strict-aliasing", when.may_optimise, layout_checked(flags.aliasing), decisive=True),
    Row("assertions off", "assertion", when.asserted, flags.without_assertions),
    Row(
        "the other NDEBUG setting",
        "assert-side-effect",
        when.other_ndebug,
        layout_checked(flags.ndebug),
        decisive=True,
    ),
    Row(
        "other vector lengths",
        "vector-length",
        when.scalable_vectors,
        cpus.vector_lengths,
        decisive=True,
        changes="run",
    ),
    Row("another filling of the outputs", "uninitialised", when.unwritten, sanitizers.unwritten_outputs, changes="run"),
    Row("AddressSanitizer", "out-of-bounds", when.always, in_own_code(sanitizers.asan)),
    Row("other CPU models", "cpu-feature", when.always, cpus.other_models, decisive=True, changes="run"),
    Row("other CPU models for the reference", "cpu-feature", when.other_cpu, cpus.reference_models, changes="run"),
    Row("no emulator", "emulator", cpus.on_this_cpu, cpus.without_emulator, changes="run"),
    Row("QEMU in place of the host", "cpu-feature", when.on_another_computer, cpus.host_against_qemu, changes="run"),
    Row("a trap on making a NaN", "nan-bits", when.passes_only_on_x86, nans.made_on_x86),
    Row("-O0", "unknown", when.optimised, flags.unoptimised),
)
