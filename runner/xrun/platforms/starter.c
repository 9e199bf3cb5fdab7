/* Preloaded into the tools of a cross build, so that they can start the programs that the build has just made.
 *
 * It does for one build what binfmt_misc does for a whole machine. When a tool starts a program for the target, by any
 * path, the script in $XRUN_EMULATOR is started instead, with the program as its first argument.
 *
 * Tools call these functions after vfork, so they must not allocate memory. STAMP is the text that marks the programs
 * which the cell's compiler has linked.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef char *const List[];
typedef int Exec(const char *, List, List);
typedef int Spawn(pid_t *, const char *, const posix_spawn_file_actions_t *, const posix_spawnattr_t *, List, List);

extern const Elf32_Ehdr __ehdr_start; /* this library's own header, which tells the host's kind of program */
static Exec *real_execve, *real_execvpe;
static Spawn *real_posix_spawn, *real_posix_spawnp;
static char emulator[PATH_MAX];

/* Without this option, AddressSanitizer refuses to start behind a preloaded library. */
const char *__asan_default_options(void) { return "verify_asan_link_order=0"; }

/* The variable is read once, because a tool may clear its environment later. */
__attribute__((constructor)) static void set_up(void) {
    if (getenv("XRUN_EMULATOR")) snprintf(emulator, sizeof emulator, "%s", getenv("XRUN_EMULATOR"));
    real_execve = (Exec *)dlsym(RTLD_NEXT, "execve");
    real_execvpe = (Exec *)dlsym(RTLD_NEXT, "execvpe");
    real_posix_spawn = (Spawn *)dlsym(RTLD_NEXT, "posix_spawn");
    real_posix_spawnp = (Spawn *)dlsym(RTLD_NEXT, "posix_spawnp");
}

/* A program is for the target if it is for another architecture, or if the cell's compiler has linked it. */
static int is_for_target(const char *path) {
    union {
        Elf32_Ehdr header; /* the fields that are read here lie in the same place in a 64-bit file */
        char page[4096];
    } start;
    int file = access(path, X_OK) ? -1 : open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0) return 0;
    ssize_t length = read(file, &start, sizeof start);
    close(file);
    if (length < (ssize_t)sizeof start.header || memcmp(start.page, ELFMAG, SELFMAG)) return 0;
    return start.header.e_machine != __ehdr_start.e_machine || memcmp(start.page, __ehdr_start.e_ident, EI_VERSION) ||
           memmem(start.page, length, STAMP, strlen(STAMP));
}

/* Returns the file that execvp would start, in `room` if the name has no slash. */
static const char *on_path(const char *name, char *room) {
    const char *folder = getenv("PATH");
    while (folder && !strchr(name, '/')) {
        int length = strcspn(folder, ":");
        snprintf(room, PATH_MAX, "%.*s/%s", length ? length : 1, length ? folder : ".", name);
        if (!access(room, X_OK)) return room;
        folder = folder[length] ? folder + length + 1 : NULL;
    }
    return strchr(name, '/') ? name : "";
}

static size_t count_of(List words) {
    size_t count = 0;
    while (words && words[count]) count++;
    return count;
}

/* If the program is for the target, this puts the command that emulates it into `command`, and returns 1. */
static int emulates(const char *path, List words, List env, const char **command) {
    if (!real_execve) set_up();
    /* The emulator's script sets this variable, since what it starts may be the target's own loader. */
    for (size_t index = 0; env && env[index]; index++)
        if (!strcmp(env[index], "XRUN_IS_EMULATING=yes")) return 0;
    int earlier_error = errno, found = emulator[0] && is_for_target(path);
    errno = earlier_error;
    size_t count = 0;
    command[count++] = emulator;
    command[count++] = path;
    for (size_t index = 1; index < count_of(words); index++) command[count++] = words[index];
    command[count] = NULL;
    return found;
}

#define EXEC(real, name, path)                                                                      \
    const char *command[count_of(words) + 3];                                                       \
    if (emulates(path, words, env, command)) return real_execve(emulator, (char **)command, env);   \
    return real(name, words, env);

int execve(const char *path, List words, List env) { EXEC(real_execve, path, path) }

int execvpe(const char *name, List words, List env) {
    char room[PATH_MAX];
    EXEC(real_execvpe, name, on_path(name, room))
}

int execv(const char *path, List words) { return execve(path, words, environ); }
int execvp(const char *name, List words) { return execvpe(name, words, environ); }

#define EXEC_WITH_LIST(function, with_array)                                         \
    int function(const char *name, const char *first, ...) {                         \
        va_list rest;                                                                \
        size_t count = 1;                                                            \
        for (va_start(rest, first); va_arg(rest, char *);) count++;                  \
        va_end(rest);                                                                \
        char *words[count + 1];                                                      \
        words[0] = (char *)first;                                                    \
        va_start(rest, first);                                                       \
        for (size_t index = 1; index <= count; index++) words[index] = va_arg(rest, char *); \
        va_end(rest);                                                                \
        return with_array(name, words);                                              \
    }

EXEC_WITH_LIST(execl, execv)
EXEC_WITH_LIST(execlp, execvp)

#define SPAWN(function, path)                                                                     \
    int function(pid_t *child, const char *name, const posix_spawn_file_actions_t *actions,       \
                 const posix_spawnattr_t *attributes, List words, List env) {                     \
        char room[PATH_MAX];                                                                      \
        const char *command[count_of(words) + 3];                                                 \
        if (emulates(path, words, env, command))                                                  \
            return real_posix_spawn(child, emulator, actions, attributes, (char **)command, env); \
        return real_##function(child, name, actions, attributes, words, env);                     \
    }

SPAWN(posix_spawn, name)
SPAWN(posix_spawnp, on_path(name, room))
