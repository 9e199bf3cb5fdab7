/* Tells ThreadSanitizer where OpenMP's threads wait for each other. GCC's libgomp does not, and so every shared
 * variable would look like a race. sanitizers.py has the linker wrap each function of libgomp that is named here. */
void __tsan_acquire(void *), __tsan_release(void *);

#define WEAK __attribute__((weak))
#define HIDDEN __attribute__((weak, visibility("hidden")))
HIDDEN char xrun_team, xrun_end, xrun_lock;

struct region {
    void (*body)(void *);
    void *data;
};

static void run_region(void *region) {
    __tsan_acquire(&xrun_team);
    ((struct region *)region)->body(((struct region *)region)->data);
    __tsan_release(&xrun_end);
}

/* These take different numbers of further arguments, all of them integers. */
#define REGION(name)                                                                                                   \
    void __real_##name(void (*)(void *), void *, long, long, long, long, long, long) WEAK;                             \
    HIDDEN void __wrap_##name(void (*body)(void *), void *data, long a, long b, long c, long d, long e, long f) {      \
        struct region region = {body, data};                                                                           \
        __tsan_release(&xrun_team);                                                                                    \
        __real_##name(run_region, &region, a, b, c, d, e, f);                                                          \
        __tsan_acquire(&xrun_end);                                                                                     \
    }

#define AROUND(name, before, after)                                                                                    \
    void __real_##name(void *) WEAK;                                                                                   \
    HIDDEN void __wrap_##name(void *argument) { before, __real_##name(argument), after; }
#define BARRIER(name) AROUND(name, __tsan_release(&xrun_team), __tsan_acquire(&xrun_team))
#define LOCK(start, end)                                                                                               \
    AROUND(start, (void)0, __tsan_acquire(&xrun_lock)) AROUND(end, __tsan_release(&xrun_lock), (void)0)

REGION(GOMP_parallel)
REGION(GOMP_parallel_sections)
REGION(GOMP_parallel_loop_dynamic)
REGION(GOMP_parallel_loop_nonmonotonic_dynamic)
REGION(GOMP_parallel_loop_nonmonotonic_guided)
BARRIER(GOMP_barrier)
BARRIER(GOMP_loop_end)
BARRIER(GOMP_sections_end)
LOCK(GOMP_critical_start, GOMP_critical_end)
LOCK(GOMP_critical_name_start, GOMP_critical_name_end)
LOCK(GOMP_atomic_start, GOMP_atomic_end)
LOCK(GOMP_ordered_start, GOMP_ordered_end)
