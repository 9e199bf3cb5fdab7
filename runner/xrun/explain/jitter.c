/* Makes threads pause at random, so that they finish and take locks in another order in every run.
 *
 * With -fsanitize-coverage=trace-pc, the compiler calls this function in every block of code. The pauses grow further
 * apart, so that even a long run has only a few dozen for each thread.
 */
#include <errno.h>
#include <time.h>

__attribute__((weak, visibility("hidden"))) void __sanitizer_cov_trace_pc(void) {
    static __thread unsigned long long blocks, next;
    if (blocks++ < next) return;
    int saved_errno = errno;
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    unsigned long long random = (time.tv_nsec + (unsigned long long)(size_t)&time) * 0x9e3779b97f4a7c15 >> 20;
    next = blocks + random % blocks;
    time = (struct timespec){0, (long)(random >> 8) % 2000000u};
    nanosleep(&time, NULL);
    errno = saved_errno;
}
