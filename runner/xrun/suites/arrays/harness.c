/* Runs kernel cases from a file of inputs, and reports each one as it ends.
 *
 *   harness INPUTS TOKEN POISON OFFSET+COUNT...
 *   harness INPUTS TOKEN POISON OFFSET+1 digest|fetch FIRST COUNT BLOCK     (a sweep)
 *
 * Inputs and reports are little-endian on every target. Reports go to what was standard output; whatever a kernel
 * prints goes to standard error, with TOKEN after each case. With XRUN_TEXT set, outputs are printed in hex instead.
 */
#define _GNU_SOURCE
#define _FILE_OFFSET_BITS 64
#include <errno.h>
#include <fcntl.h>
#include <fenv.h>
#include <signal.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define BIG_ENDIAN_TARGET (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__)

enum { MAX_ARGS = 65, GUARD = 1 << 20, FRONT = 64, CANARY = 0xff, TOKEN_SIZE = 16, GAVE_UP = 125 };
enum kind { NULL_POINTER, SCALAR, IN, OUT, INOUT };
enum family { UNSIGNED, SIGNED, FLOATING }; /* a type that C lacks counts as unsigned bits */
enum tag { READY = 1, DONE, FAULT, STRAY_WRITE, BLOCK, STOPPED_AT };

typedef uint16_t __attribute__((may_alias, aligned(1))) any16;
typedef uint32_t __attribute__((may_alias, aligned(1))) any32;
typedef uint64_t __attribute__((may_alias, aligned(1))) any64;

/* The generated glue defines these. A call with the id ANY_CALL takes every case. */
#define ANY_CALL UINT64_MAX
struct xrun_call {
    unsigned long long id;
    void (*call)(void **args);
    const char *(*path)(void);
};
extern const struct xrun_call xrun_calls[];

static struct { uint64_t call, args, align, padding, groups[3], swept, lanes; } header;
static struct arg {
    struct { uint64_t kind, family, unit, size, poison[2]; } is;
    unsigned char *area, *end; /* inaccessible guard pages lie before `area` and from `end` on */
    unsigned char *data;
} args[MAX_ARGS];
static void *pointers[MAX_ARGS];
static unsigned char __attribute__((aligned(16))) scalars[MAX_ARGS][16];

static FILE *inputs;
static const char *token;
static int report_fd, poison_choice, as_text;
static volatile sig_atomic_t in_call, sweeping;
static volatile uint64_t swept_pattern; /* the first bit pattern of the call that is under way */
static pid_t own_pid;
static fenv_t first_environment;

static void give_up(const char *what) {
    fprintf(stderr, "xrun-cannot: the harness cannot %s: %s\n", what, errno ? strerror(errno) : "bad input");
    _exit(GAVE_UP);
}

/* Converts elements of `unit` bytes between little-endian and the target's byte order, in place. */
static void reorder(void *data, size_t size, size_t unit) {
    if (!BIG_ENDIAN_TARGET) return;
    unsigned char *at = data, *end = at + size;
    if (unit == 2) for (; at < end; at += 2) *(any16 *)at = __builtin_bswap16(*(any16 *)at);
    if (unit == 4) for (; at < end; at += 4) *(any32 *)at = __builtin_bswap32(*(any32 *)at);
    if (unit == 8) for (; at < end; at += 8) *(any64 *)at = __builtin_bswap64(*(any64 *)at);
}

static void load(void *data, size_t size, size_t unit) {
    errno = 0;
    if (fread(data, 1, size, inputs) != size) give_up("read its inputs");
    reorder(data, size, unit);
}

/* Reports ------------------------------------------------------------------------------------------------------ */

static unsigned char pending[1 << 16];
static size_t pending_size;

static void write_all(int fd, const void *data, size_t size) {
    while (size && !as_text) {
        ssize_t written = write(fd, data, size);
        if (written < 0 && errno == EINTR) continue;
        if (written < 0 && fd == report_fd) give_up("report");
        if (written < 0) return;
        data = (const char *)data + written, size -= (size_t)written;
    }
}

static void flush_reports(void) {
    write_all(report_fd, pending, pending_size);
    pending_size = 0;
}

static void send(const void *data, size_t size) {
    if (size > sizeof pending - pending_size) flush_reports();
    if (size > sizeof pending) {
        write_all(report_fd, data, size);
    } else {
        memcpy(pending + pending_size, data, size);
        pending_size += size;
    }
}

/* A report is the token, five words, `size` bytes, and the token again. */
static void begin_report(enum tag tag, uint64_t a, uint64_t b, uint64_t c, uint64_t size) {
    uint64_t words[] = {tag, a, b, c, size};
    reorder(words, sizeof words, 8);
    send(token, TOKEN_SIZE);
    send(words, sizeof words);
}

static void end_report(void) {
    send(token, TOKEN_SIZE);
    flush_reports();
}

static void end_printing(void) {
    fflush(NULL);
    write_all(2, token, TOKEN_SIZE);
}

static int is_output(const struct arg *arg) { return arg->is.kind == OUT || arg->is.kind == INOUT; }

static uint64_t output_size(void) {
    uint64_t size = 0;
    for (size_t i = 0; i < header.args; i++) size += is_output(&args[i]) ? args[i].is.size : 0;
    return size;
}

static void send_outputs(void) {
    for (size_t i = 0; i < header.args; i++) {
        struct arg *arg = &args[i];
        if (!is_output(arg)) continue;
        reorder(arg->data, arg->is.size, arg->is.unit);
        send(arg->data, arg->is.size);
        for (size_t at = 0; as_text && at < arg->is.size; at += arg->is.unit) {
            printf("output %zu %zu ", i, at / (size_t)arg->is.unit);
            for (size_t byte = arg->is.unit; byte--;) printf("%02x", arg->data[at + byte]);
            putchar('\n');
        }
    }
}

/* Buffers ------------------------------------------------------------------------------------------------------ */

static void on_signal(int number, siginfo_t *info, void *context) {
    unsigned char *address = info->si_addr;
    (void)context;
    for (size_t i = 0; in_call && number == SIGSEGV && getpid() == own_pid && i < header.args; i++) {
        struct arg *arg = &args[i];
        if (arg->is.kind < IN || address < arg->area - GUARD || address >= arg->end + GUARD) continue;
        begin_report(FAULT, i, (uint64_t)(int64_t)(address - arg->data), 0, 0);
        end_report();
    }
    if (sweeping && in_call && getpid() == own_pid) begin_report(STOPPED_AT, swept_pattern, 0, 0, 0), end_report();
    fflush(stdout); /* not safe in a handler, but the process is ending and its last output may explain why */
    raise(number);
}

static void catch_signals(void) {
    static char stack[1 << 18]; /* SVE and AMX need large signal frames */
    stack_t alternate = {.ss_sp = stack, .ss_size = sizeof stack};
    struct sigaction action = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESETHAND};
    const int numbers[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT};
    sigaltstack(&alternate, NULL);
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++) sigaction(numbers[i], &action, NULL);
}

/* Places an argument's buffer so that it ends as near to the guard pages as alignment and padding allow. The bytes
 * around it are filled with canaries, which read as NaN. */
static void place(struct arg *arg) {
    size_t align = header.align > arg->is.unit ? header.align : arg->is.unit;
    size_t needed = FRONT + align + arg->is.size + header.padding;
    if (needed < arg->is.size || needed > SIZE_MAX / 2) give_up("hold so large a buffer");
    if ((size_t)(arg->end - arg->area) < needed) {
        size_t size = (needed + 0xffff) & ~(size_t)0xffff; /* whole pages, of any size up to 64 KiB */
        if (arg->area) munmap(arg->area - GUARD, (size_t)(arg->end - arg->area) + 2 * GUARD);
        unsigned char *whole = mmap(NULL, size + 2 * GUARD, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (whole == MAP_FAILED || mprotect(whole + GUARD, size, PROT_READ | PROT_WRITE)) give_up("get memory");
        arg->area = whole + GUARD, arg->end = arg->area + size;
    }
    arg->data = (unsigned char *)((uintptr_t)(arg->end - header.padding - arg->is.size) & ~(uintptr_t)(align - 1));
    memset(arg->data - FRONT, CANARY, FRONT);
    memset(arg->data + arg->is.size, CANARY, (size_t)(arg->end - arg->data) - arg->is.size);
}

static void poison(struct arg *arg) {
    /* The word repeats one element, so it reads the same from any element's place, in either byte order. */
    uint64_t word = arg->is.poison[poison_choice];
    size_t size = arg->is.size, at = 0;
    unsigned char *data = arg->data;
    for (; at + 32 <= size; at += 32)
        ((any64 *)(data + at))[0] = ((any64 *)(data + at))[1] = ((any64 *)(data + at))[2] = ((any64 *)(data + at))[3] = word;
    for (; at < size; at += 8) memcpy(data + at, &word, size - at < 8 ? size - at : 8);
}

static void end_at_stray_write(size_t argument, ptrdiff_t offset) {
    if (as_text) printf("argument %zu was written out of bounds, at byte %td\n", argument, offset);
    begin_report(STRAY_WRITE, argument, (uint64_t)(int64_t)offset, 0, 0);
    end_report();
    signal(SIGABRT, SIG_DFL);
    fflush(stdout);
    abort();
}

static void check_canaries(void) {
    for (size_t i = 0; i < header.args; i++) {
        struct arg *arg = &args[i];
        for (unsigned char *at = arg->data - FRONT; arg->is.kind >= IN && at < arg->end; at++) {
            if (at == arg->data && (at += arg->is.size) == arg->end) break;
            if (*at != CANARY) end_at_stray_write(i, at - arg->data);
        }
    }
}

/* Cases -------------------------------------------------------------------------------------------------------- */

static const struct xrun_call *load_case(void) {
    load(&header, sizeof header, 8);
    if (header.args > MAX_ARGS) give_up("read its inputs");
    for (size_t i = 0; i < header.args; i++) {
        struct arg *arg = &args[i];
        load(&arg->is, sizeof arg->is, 8);
        if (arg->is.kind >= IN) place(arg);
        else arg->data = arg->is.kind == SCALAR ? scalars[i] : NULL;
        if (arg->is.kind == OUT) poison(arg);
        else if (arg->data) load(arg->data, arg->is.size, arg->is.unit);
        pointers[i] = arg->data;
    }
    for (const struct xrun_call *call = xrun_calls; call->call; call++)
        if (call->id == header.call || call->id == ANY_CALL) return call;
    give_up("find a case's function");
    return NULL;
}

static uint64_t nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000u + (uint64_t)now.tv_nsec;
}

/* Restores the floating-point environment that main began with, and returns whether the rounding mode had changed.
 * Restoring the default environment instead would undo the flushing of subnormals that -ffast-math asks for. */
static int restore_environment(void) {
    int rounding = fegetround();
    fesetenv(&first_environment);
    return rounding != fegetround();
}

static void run_case(void) {
    const struct xrun_call *call = load_case();
    uint64_t began = nanoseconds();
    in_call = 1;
    call->call(pointers);
    const char *path = call->path ? call->path() : NULL;
    in_call = 0;
    if (getpid() != own_pid) _exit(0); /* a child that the kernel forked */
    uint64_t took = nanoseconds() - began;
    int changed_rounding = restore_environment();
    size_t path_size = path ? strnlen(path, 200) : 0;
    check_canaries();
    end_printing();
    begin_report(DONE, (uint64_t)changed_rounding, path_size, took, path_size + output_size());
    if (path_size) send(path, path_size);
    send_outputs();
    end_report();
}

/* Sweeps ------------------------------------------------------------------------------------------------------- */

/* Adds a word to a digest. Each step is a bijection, so a difference in a single word always reaches the digest. */
static uint64_t mix(uint64_t digest, uint64_t word) {
    digest = (digest ^ word) * UINT64_C(0x9e3779b97f4a7c15);
    return digest ^ digest >> 32;
}

static uint64_t little_word(uint64_t word, size_t unit) {
    const uint64_t halves = UINT64_C(0x0000ffff0000ffff);
    if (!BIG_ENDIAN_TARGET || unit == 8) return word;
    if (unit == 1) return __builtin_bswap64(word);
    word = word << 32 | word >> 32;
    return unit == 4 ? word : (word & halves) << 16 | (word >> 16 & halves);
}

static inline __attribute__((always_inline)) uint64_t digest_units(uint64_t digest, const struct arg *arg, size_t unit) {
    const any64 *words = (const any64 *)arg->data, *end = words + arg->is.size / 8;
    uint64_t rest = 0;
    for (; end - words >= 4; words += 4)
        digest = mix(mix(mix(mix(digest, little_word(words[0], unit)), little_word(words[1], unit)),
                         little_word(words[2], unit)), little_word(words[3], unit));
    for (; words < end; words++) digest = mix(digest, little_word(*words, unit));
    memcpy(&rest, end, arg->is.size % 8);
    return mix(digest, little_word(rest, unit));
}

static uint64_t digest_output(uint64_t digest, const struct arg *arg) {
    switch (arg->is.unit) {
    case 1: return digest_units(digest, arg, 1);
    case 2: return digest_units(digest, arg, 2);
    case 4: return digest_units(digest, arg, 4);
    default: return digest_units(digest, arg, 8);
    }
}

static void fill_patterns(struct arg *arg, uint64_t pattern) {
    size_t count = arg->is.size / arg->is.unit, at = 0;
    unsigned char *data = arg->data;
    if (arg->is.unit == 4) { /* two patterns per store, since an emulated store costs far more than an addition */
        const uint64_t step = UINT64_C(0x200000002);
        uint64_t pair = BIG_ENDIAN_TARGET ? pattern << 32 | (pattern + 1) : (pattern + 1) << 32 | pattern;
        for (any64 *to = (any64 *)data; at + 8 <= count; at += 8, to += 4, pair += 4 * step)
            to[0] = pair, to[1] = pair + step, to[2] = pair + 2 * step, to[3] = pair + 3 * step;
        for (; at < count; at++) ((any32 *)data)[at] = (uint32_t)(pattern + at);
    }
    if (arg->is.unit == 2) for (; at < count; at++) ((any16 *)data)[at] = (uint16_t)(pattern + at);
    if (arg->is.unit == 1) for (; at < count; at++) data[at] = (unsigned char)(pattern + at);
}

/* Runs one round, which fills the outputs once. That takes one call for a swept array, or one per lane for a scalar. */
static void sweep_round(const struct xrun_call *call, uint64_t pattern) {
    struct arg *swept = &args[header.swept];
    size_t strides[MAX_ARGS];
    for (size_t i = 0; i < header.args; i++) {
        if (args[i].is.kind == OUT) poison(&args[i]);
        strides[i] = args[i].is.kind == OUT ? args[i].is.size / header.lanes : 0;
        pointers[i] = args[i].data;
    }
    for (size_t lane = 0; lane < header.lanes; lane++) {
        fill_patterns(swept, swept_pattern = pattern + lane);
        in_call = 1;
        call->call(pointers);
        in_call = 0;
        for (size_t i = 0; i < header.args; i++)
            if (strides[i]) pointers[i] = (unsigned char *)pointers[i] + strides[i];
    }
    check_canaries();
}

static void run_sweep(int fetch, uint64_t first, uint64_t count, uint64_t block) {
    const struct xrun_call *call = load_case();
    uint64_t round = header.lanes * (args[header.swept].is.size / args[header.swept].is.unit);
    for (uint64_t start = first; start < first + count; start += block) {
        uint64_t stop = start + block < first + count ? start + block : first + count, digest = 0;
        if (fetch) begin_report(BLOCK, start, 0, 0, (stop - start) / round * output_size());
        for (uint64_t pattern = start; pattern < stop; pattern += round) {
            sweep_round(call, pattern);
            for (size_t i = 0; !fetch && i < header.args; i++)
                if (is_output(&args[i])) digest = digest_output(digest, &args[i]);
            if (fetch) send_outputs();
        }
        restore_environment();
        if (!fetch) begin_report(BLOCK, start, digest, 0, 0);
        end_report();
    }
    end_printing();
    begin_report(DONE, 0, 0, 0, 0);
    end_report();
}

int main(int argc, char **argv) {
    fegetenv(&first_environment);
    if (argc < 5 || strlen(argv[2]) != TOKEN_SIZE) give_up("understand its arguments");
    if (!(inputs = fopen(argv[1], "rbe"))) give_up("open its inputs");
    token = argv[2], poison_choice = atoi(argv[3]) != 0, as_text = getenv("XRUN_TEXT") != NULL, own_pid = getpid();
    if (!as_text && ((report_fd = fcntl(1, F_DUPFD_CLOEXEC, 100)) < 0 || dup2(2, 1) < 0)) give_up("set up its streams");
    setvbuf(stdout, NULL, _IOLBF, 0);
    catch_signals();
    begin_report(READY, 0, 0, 0, 0);
    end_report();
    const int sweeps = sweeping = argc == 9 && !strchr(argv[5], '+');
    for (int i = 4; i < (sweeps ? 5 : argc); i++) {
        char *rest;
        if (fseeko(inputs, (off_t)strtoull(argv[i], &rest, 10), SEEK_SET)) give_up("read its inputs");
        for (unsigned long count = strtoul(rest, NULL, 10); count && !sweeps; count--) run_case();
    }
    if (sweeps)
        run_sweep(!strcmp(argv[5], "fetch"), strtoull(argv[6], 0, 10), strtoull(argv[7], 0, 10), strtoull(argv[8], 0, 10));
    return 0;
}
