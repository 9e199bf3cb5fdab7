"""The experiments, in order. The first one that confirms a cause ends the search.

The likely and the cheap ones come first, but a row must come after every row whose cause it could hide. For example,
turning assertions off also ends a crash that byte order causes, and the word size also changes the order of a hash
table. The general causes, which say the least, come last.
"""

from xrun.explain import conditions as when
from xrun.explain import (
    cpus,
    diagnostics,
    differences,
    flags,
    libm,
    memory,
    nans,
    pages,
    passes,
    releases,
    sanitizers,
    shaders,
    steadiness,
    twins,
    unspecified,
)
from xrun.explain.flags import screened, with_these
from xrun.explain.inquiry import Experiment as Row
from xrun.explain.inquiry import in_own_code
from xrun.explain.releases import emulator_checked
from xrun.explain.threads import starts_threads
from xrun.explain.trials import layout_checked

# fmt: off
EXPERIMENTS = (
    Row("a newer CPU", "illegal-instruction", when.illegal_instruction, cpus.newest_cpu, changes="run"),
    Row("another page size", "page-size", pages.differs, pages.page_size, decisive=True, changes="run"),
    Row("another release's QEMU", "emulator", releases.other_qemu_release, layout_checked(releases.other_qemu),
        changes="run"),
    Row("-ffp-contract=off", "fma-contraction", when.likely_fuses, flags.contraction, decisive=True),
    Row("the other sign of char", "char-signedness", when.other_char, flags.char_sign, decisive=True),
    Row("one std::hash for both", "hash-order", when.hashes, unspecified.hash_order, decisive=True),
    Row("ppc64 against ppc64le", "byte-order", when.other_byte_order, twins.byte_order, decisive=True),
    Row("the failure's own report", "undefined-behaviour", sanitizers.has_own_report, sanitizers.own_report,
        changes="run", despite_variation=True),
    Row("ThreadSanitizer", "data-race", starts_threads, sanitizers.tsan, despite_variation=True),
    Row("filled heap blocks", "uninitialised", when.steady_or_single_threaded, memory.heap_blocks,
        changes="run", despite_variation=True),
    Row("no flushing at start-up", "flush-to-zero", when.numeric, screened(flags.start_up_flushing)),
    Row("-ffp-contract=off", "fma-contraction", when.may_yet_fuse, screened(flags.contraction), decisive=True),
    Row("-fsigned-zeros", "signed-zero", when.zeros_differ, with_these("-fsigned-zeros")),
    Row("-fno-fast-math", "fast-math", when.numeric, screened(flags.fast_math), decisive=True),
    Row("filled local variables", "uninitialised", when.steady_or_single_threaded,
        in_own_code(memory.automatic_variables), despite_variation=True),
    Row("-fexcess-precision=standard", "excess-precision", when.on_x87,
        with_these("-fexcess-precision=standard", both=False)),
    Row("SSE in place of the x87", "excess-precision", when.on_x87, flags.without_x87),
    Row("-malign-double", "struct-layout", when.other_alignment, flags.aligned_members, decisive=True),
    Row("the rounding mode", "rounding-mode", when.sets_rounding, unspecified.rounding_mode),
    Row("arguments from left to right", "argument-order", when.other_argument_order,
        layout_checked(unspecified.argument_order), decisive=True),
    Row("the passing cell's libm results", "libm", when.numeric_and_passes_elsewhere, libm.replay_results),
    Row("this long double in the passing cell", "long-double", when.other_long_double, in_own_code(twins.long_double)),
    Row("two long double formats on ppc64le", "long-double", when.other_long_double, twins.long_double_twins),
    Row("a 32-bit twin", "word-size", when.narrower_words, twins.word_size, decisive=True),
    Row("guard pages", "out-of-bounds", when.crossed_bounds, memory.guard_page, changes="run", despite_variation=True),
    Row("UBSan", "undefined-behaviour", when.always, in_own_code(sanitizers.ubsan), despite_variation=True),
    Row("AddressSanitizer", "out-of-bounds", when.always, in_own_code(sanitizers.asan), despite_variation=True),
    Row("-fwrapv", "signed-overflow", when.always, screened(layout_checked(flags.wrapping)), decisive=True),
    Row("-fno-strict-aliasing", "strict-aliasing", when.may_optimise,
        screened(layout_checked(with_these("-fno-strict-aliasing"))), decisive=True),
    Row("assertions off", "assertion", when.asserted, flags.without_assertions),
    Row("the other NDEBUG setting", "assert-side-effect", when.other_ndebug, layout_checked(flags.ndebug),
        decisive=True),
    Row("other vector lengths", "vector-length", when.scalable_vectors, cpus.vector_lengths, decisive=True,
        changes="run"),
    Row("another filling of the outputs", "uninitialised", when.unwritten, memory.unwritten_outputs, changes="run"),
    Row("other CPU models", "cpu-feature", when.always, cpus.other_models, decisive=True, changes="run"),
    Row("other CPU models for the reference", "cpu-feature", when.other_cpu, cpus.reference_models, changes="run"),
    Row("no emulator", "emulator", cpus.on_this_cpu, cpus.without_emulator, changes="run"),
    Row("one thread", "thread-count", starts_threads, steadiness.thread_count, changes="run"),
    Row("QEMU in place of the host", "cpu-feature", when.on_another_computer, cpus.host_against_qemu, changes="run"),
    Row("a trap on making a NaN", "nan-bits", when.passes_only_on_x86, nans.made_on_x86),
    Row("several flags together", "unknown", when.has_no_outputs, layout_checked(flags.together)),
    Row("warnings at link time", "undefined-behaviour", when.always, diagnostics.link_time_warnings),
    Row("the passing cell's settings", "build-flag", differences.cells_differ,
        emulator_checked(differences.bisect_differences)),
    Row("another release's compiler", "compiler", releases.other_tools_release,
        emulator_checked(releases.other_compiler)),
    Row("the other compiler for the passing cell", "compiler", when.has_passing_cell, differences.other_compiler),
    Row("-O0", "build-flag", when.optimised, passes.unoptimised),
)

SHADER_EXPERIMENTS = (
    Row("known faults of glslang", "compiler", shaders.has_compiler_faults, shaders.compiler_faults, changes="run"),
    Row("the passing cell's compiler", "compiler", shaders.passing_compiler, shaders.other_compiler),
    Row("other subgroup widths", "subgroup-size", when.always, shaders.other_widths, decisive=True, changes="run"),
    Row("bounds checks", "out-of-bounds", when.always, shaders.bounds_checks, despite_variation=True),
    Row("another filling of the outputs", "uninitialised", when.unwritten, memory.unwritten_outputs, changes="run"),
    Row("the optimiser off", "build-flag", when.optimised, shaders.unoptimised),
    Row("the other driver", "driver", when.always, shaders.other_driver, decisive=True, changes="run"),
)
# fmt: on
