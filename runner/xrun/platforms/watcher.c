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

/* This process has waited for one that failed. Its command line leads to its script, which may be a test for that. */
static void note_failure(pid_t process, int status) {
    char record[16384];
    int earlier_error = errno, file = open("/proc/self/cmdline", O_RDONLY | O_CLOEXEC);
    ssize_t start = snprintf(record, sizeof record, "failed\t%d\t%d\t", (int)process, status);
    ssize_t end = start + read(file, record + start, sizeof record - start);
    close(file);
    if (start < end && end < (ssize_t)sizeof record) {
        for (ssize_t index = start; index < end; index++) record[index] = record[index] ? record[index] : '\n';
        record[end] = 0;
        append(record);
    }
    errno = earlier_error;
}

/* A program also records its own exit, because not every wait can be intercepted: system() waits inside the C
 * library. */
static void note_exit(int status, void *unused) {
    if (getpid() == own_program) note("exiting", own_program, status & 255);
}

/* A script may start a program with an empty environment, as `env -i` does. It then gets these variables back. */
enum { WATCHING_VARIABLES = 3 };
static char watching[WATCHING_VARIABLES][PATH_MAX + 32];

static void remember_variables(void) {
    Dl_info library;
    if (!dladdr((void *)remember_variables, &library)) return;
    snprintf(watching[0], sizeof watching[0], "XRUN_PROGRAMS=%s", getenv("XRUN_PROGRAMS"));
    snprintf(watching[1], sizeof watching[1], "XRUN_ENDINGS=%s", log_path);
    snprintf(watching[2], sizeof watching[2], "LD_PRELOAD=%s", library.dli_fname);
}

static size_t count_of(char *const variables[]) {
    size_t count = 0;
    while (variables && variables[count]) count++;
    return count;
}

/* `room` is on the caller's stack, since no memory may be allocated after vfork. */
static char *const *still_watched(char *const variables[], char **room) {
    size_t count = count_of(variables), added = WATCHING_VARIABLES;
    if (!watching[0][0] || own_program) return variables;
    for (size_t index = 0; index < count; index++) {
        if (!strncmp(variables[index], "XRUN_PROGRAMS=", 14)) return variables;
        if (!strncmp(variables[index], "LD_PRELOAD=", 11)) added = WATCHING_VARIABLES - 1;
        room[index] = variables[index];
    }
    for (size_t index = 0; index < added; index++) room[count++] = watching[index];
    room[count] = NULL;
    return room;
}

typedef int Exec(const char *, char *const[], char *const[]);
static Exec *real_execve, *real_execvpe;

static void find_real_functions(void);

static int start(Exec **real, const char *path, char *const arguments[], char *const variables[]) {
    char *room[count_of(variables) + WATCHING_VARIABLES + 1];
    if (!*real) find_real_functions();
    return (*real)(path, arguments, still_watched(variables, room));
}

int execve(const char *path, char *const words[], char *const env[]) { return start(&real_execve, path, words, env); }
int execv(const char *path, char *const words[]) { return start(&real_execve, path, words, environ); }
int execvp(const char *name, char *const words[]) { return start(&real_execvpe, name, words, environ); }

__attribute__((constructor)) static void begin(int count, char **arguments) {
    const char *log = getenv("XRUN_ENDINGS"), *root = getenv("XRUN_PROGRAMS");
    char program[PATH_MAX] = "", record[2 * PATH_MAX], real_root[PATH_MAX];
    if (!log || !root) return;
    snprintf(log_path, sizeof log_path, "%s", log);
    remember_variables();
    if (realpath(root, real_root)) root = real_root;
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

/* The real functions are looked up at load time, because dlsym must not be called after vfork, nor inside the signal
 * handlers in which shells wait. */
__attribute__((constructor)) static void find_real_functions(void) {
    real_wait4 = dlsym(RTLD_NEXT, "wait4");
    real_execve = (Exec *)dlsym(RTLD_NEXT, "execve");
    real_execvpe = (Exec *)dlsym(RTLD_NEXT, "execvpe");
}

pid_t wait4(pid_t wanted, int *status, int options, struct rusage *usage) {
    int own_status;
    if (!status) status = &own_status;
    if (!real_wait4) find_real_functions();
    pid_t process = real_wait4(wanted, status, options, usage);
    if (process > 0 && log_path[0] && !own_program && (WIFEXITED(*status) || WIFSIGNALED(*status))) {
        if (WIFEXITED(*status) && WEXITSTATUS(*status) > 128) note("exiting", process, WEXITSTATUS(*status));
        if (WIFEXITED(*status) && WEXITSTATUS(*status) > 0 && WEXITSTATUS(*status) < 126)
            note_failure(process, WEXITSTATUS(*status));
        note("ended", process, WIFEXITED(*status) ? WEXITSTATUS(*status) : 128 + WTERMSIG(*status));
    }
    return process;
}

pid_t wait3(int *status, int options, struct rusage *usage) { return wait4(-1, status, options, usage); }
pid_t waitpid(pid_t wanted, int *status, int options) { return wait4(wanted, status, options, NULL); }
pid_t wait(int *status) { return wait4(-1, status, 0, NULL); }
