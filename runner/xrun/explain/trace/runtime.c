/* Notes the values that plugins/trace.cc passes through it, in the file that $XRUN_TRACE names.
 *
 * The file has a fixed size and is mapped by every process of a test, so a crash loses nothing and a long run needs no
 * more room than a short one. Each site has a count and two digests. Only a *watched* site has its values kept, or
 * replaced. records.py makes and reads the file, and has the same layout.
 */
#define _FILE_OFFSET_BITS 64
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { SLOTS = 1 << 19, SITES = 1 << 18, TEXT = 1 << 25, WATCHES = 1 << 16, ENTRIES = 1 << 23 };

struct site {
    uint64_t key, text, count;
    uint64_t in_order, in_any_order; /* digests of the values */
    uint64_t first, last;            /* the clock when it was first and last reached */
    uint64_t watch;                  /* one more than its index in `watches`, or 0 */
};

/* With a stride of 1, the entries hold the values from number `start` on. With a longer one, they hold the digest
 * `in_order` at the end of each stride. */
struct watch {
    uint64_t key, start, stride, length, offset, replaces;
};

struct entry {
    uint64_t word, clock;
};

static struct trace {
    uint64_t clock; /* the number of values so far */
    uint64_t limit; /* the clock at which the program is taken to hang, and is ended */
    uint64_t until; /* the clock after which `last` stays as it is */
    uint64_t site_count, text_size, watch_count, unused[2];
    uint32_t slots[SLOTS]; /* a hash table of indexes into `sites`, each plus one */
    struct site sites[SITES];
    char text[TEXT];
    struct watch watches[WATCHES]; /* sorted by key */
    struct entry entries[ENTRIES];
} *trace;

extern char __libc_single_threaded __attribute__((weak));

/* Returns the old value. Atomic instructions are slow, so they are used only once there are threads. */
static inline uint64_t add(uint64_t *to, uint64_t amount) {
    if (!&__libc_single_threaded || !__libc_single_threaded) return __atomic_fetch_add(to, amount, __ATOMIC_RELAXED);
    return (*to += amount) - amount;
}

static int open_trace(void) {
    static int is_off;
    if (is_off) return 0;
    int saved_errno = errno;
    const char *path = getenv("XRUN_TRACE");
    int file = path ? open(path, O_RDWR | O_CLOEXEC) : -1;
    void *mapped = file < 0 ? MAP_FAILED : mmap(NULL, sizeof *trace, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (file >= 0) close(file);
    errno = saved_errno;
    if (mapped == MAP_FAILED) is_off = 1;
    else trace = mapped;
    return !is_off;
}

static int by_key(const void *key, const void *watch) {
    uint64_t a = *(const uint64_t *)key, b = ((const struct watch *)watch)->key;
    return (a > b) - (a < b);
}

/* Returns the new site's index plus one, or 0 if there is no room. */
static __attribute__((noinline)) uint32_t new_site(uint64_t key, const char *description) {
    uint64_t size = strlen(description) + 1;
    uint64_t text = __atomic_fetch_add(&trace->text_size, size, __ATOMIC_RELAXED);
    uint64_t index = __atomic_fetch_add(&trace->site_count, 1, __ATOMIC_RELAXED);
    if (index >= SITES || text + size > TEXT) return 0;
    memcpy(trace->text + text, description, size);
    struct watch *watch = bsearch(&key, trace->watches, trace->watch_count, sizeof *watch, by_key);
    trace->sites[index] = (struct site){.key = key, .text = text, .watch = watch ? watch - trace->watches + 1 : 0};
    return index + 1;
}

static inline struct site *site_of(uint64_t key, const char *description) {
    for (uint32_t slot = key >> 24;; slot++) {
        uint32_t *place = &trace->slots[slot % SLOTS], found = *(volatile uint32_t *)place;
        if (!found) {
            uint32_t made = new_site(key, description);
            if (!made) return NULL;
            found = __sync_val_compare_and_swap(place, 0, made) ?: made;
        }
        if (trace->sites[found - 1].key == key) return &trace->sites[found - 1];
    }
}

static inline __attribute__((always_inline)) uint64_t note(uint64_t key, const char *description, uint64_t value) {
    struct site *site = trace || open_trace() ? site_of(key, description) : NULL;
    if (!site) return value;
    uint64_t clock = add(&trace->clock, 1) + 1, number = add(&site->count, 1);
    if (clock > trace->limit) raise(SIGKILL);
    if (number == 0) site->first = clock;
    if (clock <= trace->until) site->last = clock;
    uint64_t mixed = (value ^ value >> 32) * 0x9e3779b97f4a7c15;
    mixed = (mixed ^ mixed >> 29) * 0xbf58476d1ce4e5b9;
    add(&site->in_any_order, mixed ^ mixed >> 32);
    site->in_order = ((site->in_order << 7 | site->in_order >> 57) + mixed) * 0x94d049bb133111eb;
    const struct watch *watch = site->watch ? &trace->watches[site->watch - 1] : NULL;
    if (!watch || number < watch->start) return value;
    uint64_t index = watch->stride == 1 ? number - watch->start : (number - watch->start) / watch->stride;
    if (index >= watch->length) return value;
    struct entry *entry = &trace->entries[watch->offset + index];
    if (watch->replaces) return entry->word;
    *entry = (struct entry){watch->stride == 1 ? value : site->in_order, clock};
    return value;
}

/* Every program and shared library gets a copy of its own. */
#define HIDDEN __attribute__((weak, visibility("hidden")))

HIDDEN long long xrun_note_integer(uint64_t key, const char *description, long long value) {
    return note(key, description, value);
}

HIDDEN double xrun_note_double(uint64_t key, const char *description, double value) {
    uint64_t bits;
    __builtin_memcpy(&bits, &value, 8);
    bits = note(key, description, bits);
    __builtin_memcpy(&value, &bits, 8);
    return value;
}

/* Subnormals are converted by way of integers, since the CPU may be set to flush them to zero. */
HIDDEN float xrun_note_float(uint64_t key, const char *description, float value) {
    const uint32_t sign = 1u << 31, smallest_normal = 1u << 23;
    uint32_t bits;
    uint64_t before, after;
    __builtin_memcpy(&bits, &value, 4);
    double wide = (bits & ~sign) >= smallest_normal ? value
                                                    : (int32_t)(bits & ~sign) * (bits & sign ? -0x1p-149 : 0x1p-149);
    __builtin_memcpy(&before, &wide, 8);
    after = note(key, description, before);
    if (after == before) return value;
    __builtin_memcpy(&wide, &after, 8);
    if (!(__builtin_fabs(wide) < 0x1p-126)) return (float)wide;
    bits = (uint32_t)(__builtin_fabs(wide) * 0x1p149) | (after >> 32 & sign);
    __builtin_memcpy(&value, &bits, 4);
    return value;
}
