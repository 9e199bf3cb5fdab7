/* Preloaded into the processes of a script that runs natively, to note how each of the project's programs ends.
 *
 * The programs stay in their places, so that a script can still give them to valgrind or nm. A program notes that it
 * has begun, and whoever waits for it notes its end. The records are those that supervise.sh writes.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static char log_path[PATH_MAX];
static pid_t own_program;

/* Without this option, AddressSanitizer refuses to start behind a preloaded library. */
const char *__asan_default_options(void) { return "verify_asan_link_order=0"; }

static void append(const char *record) {
    int earlier_error = errno, file = open(log_path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0644);
    if (file >= 0) {
        (void)!write(file, record, strlen(record) + 1);
        close(file);
    }
    errno = earlier_error;
}

static void note(const char *event, pid_t process, int status) {
    char record[64];
    snprintf(record, sizeof record, "%s\t%d\t%d", event, (int)process, status);
    append(record);
}

/* A program also records its own exit, because not every wait can be intercepted: system() waits inside the C
 * library. */
static void note_exit(int status, void *unused) {
    if (getpid() == own_program) note("exiting", own_program, status & 255);
}

__attribute__((constructor)) static void begin(int count, char **arguments) {
    const char *log = getenv("XRUN_ENDINGS"), *root = getenv("XRUN_PROGRAMS");
    char program[PATH_MAX] = "", record[2 * PATH_MAX];
    if (!log || !root) return;
    snprintf(log_path, sizeof log_path, "%s", log);
    if (readlink("/proc/self/exe", program, sizeof program - 1) < 0 || strncmp(program, root, strlen(root))) return;
    own_program = getpid();
    unsetenv("XRUN_ENDINGS"); /* the program itself judges how its children end */
    size_t length = snprintf(record, sizeof record, "began\t%d\t%s\t", (int)own_program, program);
    for (int index = 1; index < count && length < sizeof record; index++)
        length += snprintf(record + length, sizeof record - length, index > 1 ? " %s" : "%s", arguments[index]);
    append(record);
    on_exit(note_exit, NULL);
}

static pid_t (*real_wait4)(pid_t, int *, int, struct rusage *);

/* The real function is looked up at load time, because shells wait inside signal handlers, where dlsym
 * must not be called. */
__attribute__((constructor)) static void find_real_wait4(void) { real_wait4 = dlsym(RTLD_NEXT, "wait4"); }

pid_t wait4(pid_t wanted, int *status, int options, struct rusage *usage) {
    int own_status;
    if (!status) status = &own_status;
    if (!real_wait4) find_real_wait4();
    pid_t process = real_wait4(wanted, status, options, usage);
    if (process > 0 && log_path[0] && !own_program && (WIFEXITED(*status) || WIFSIGNALED(*status)))
        note("ended", process, WIFEXITED(*status) ? WEXITSTATUS(*status) : 128 + WTERMSIG(*status));
    return process;
}

pid_t wait3(int *status, int options, struct rusage *usage) { return wait4(-1, status, options, usage); }
pid_t waitpid(pid_t wanted, int *status, int options) { return wait4(wanted, status, options, NULL); }
pid_t wait(int *status) { return wait4(-1, status, 0, NULL); }
