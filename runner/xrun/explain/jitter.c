/* Makes threads pause at random when they start and before they take a lock, so that their order varies from run to
 * run. It is preloaded. If $XRUN_THREADS names a file, it notes there that it was loaded, and that a thread started.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define REAL(name) ({ static void *found; (__typeof__(&name))(found ?: (found = dlsym(RTLD_NEXT, #name))); })

static int has_threads;

static void note(const char *word) {
    int saved_errno = errno;
    const char *path = getenv("XRUN_THREADS");
    int file = path ? open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600) : -1;
    if (file >= 0) write(file, word, strlen(word)), close(file);
    errno = saved_errno;
}

__attribute__((constructor)) static void loaded(void) { note("loaded\n"); }

/* The pauses grow further apart, so that even a long run has only a few dozen in each thread. */
static void pause_sometimes(void) {
    static __thread unsigned long long calls, next;
    if (!has_threads || calls++ < next) return;
    int saved_errno = errno;
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    unsigned long long random = (time.tv_nsec + (unsigned long long)(size_t)&time) * 0x9e3779b97f4a7c15 >> 20;
    next = calls + random % calls;
    time = (struct timespec){0, (long)((random >> 8) % 8000000)};
    nanosleep(&time, NULL);
    errno = saved_errno;
}

struct task {
    void *(*function)(void *);
    void *argument;
};

static void *run_task(void *task) {
    pause_sometimes();
    return ((struct task *)task)->function(((struct task *)task)->argument);
}

int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*function)(void *), void *argument) {
    struct task *task = malloc(sizeof *task); /* it is never freed, since the thread may start at any time */
    if (!task) return EAGAIN;
    *task = (struct task){function, argument};
    if (!has_threads++) note("started\n");
    return REAL(pthread_create)(thread, attributes, run_task, task);
}

int pthread_mutex_lock(pthread_mutex_t *mutex) {
    pause_sometimes();
    return REAL(pthread_mutex_lock)(mutex);
}

/* OpenMP's threads wait for each other before a region begins, so they have to pause inside it. */
void GOMP_parallel(void *(*function)(void *), void *argument, unsigned threads, unsigned flags) {
    struct task task = {function, argument};
    REAL(GOMP_parallel)(run_task, &task, threads, flags);
}
