/* Preloaded into tools that were unpacked into the cache, and into the programs that they start.
 *
 * Such a tool looks for its data and its helpers where the package would have installed them. If the host has nothing
 * at a path under /usr or /etc, and the unpacked tree in $XRUN_TOOL_ROOT does, the call gets that path instead.
 *
 * With ONLY_DATA it is for a target's Python, which could not start the tree's programs. It then covers /usr/share and
 * /etc, and the tree is in $XRUN_DATA_ROOT. Under /usr/share the tree comes first, so that a package reads the data of
 * its own version. /etc describes the machine, so there the host still comes first.
 *
 * The C library's own declarations of these functions are not included, since they differ between its versions.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/syscall.h>

long syscall(long number, ...);
char *getenv(const char *name);

#ifdef ONLY_DATA
static const char variable[] = "XRUN_DATA_ROOT", folder[] = "/usr/share/";
static const int tree_comes_first = 1;
#else
static const char variable[] = "XRUN_TOOL_ROOT", folder[] = "/usr/";
static const int tree_comes_first = 0;
#endif

static char root[PATH_MAX];

/* It is read once, because a tool may clear its environment later. */
__attribute__((constructor)) static void find_root(void) {
    const char *given = getenv(variable);
    if (given && strlen(given) < sizeof root) strcpy(root, given);
}

static int exists(const char *path) {
    const int current_folder = -100;
    return syscall(SYS_faccessat, current_folder, path, 0) == 0;
}

static const char *relocated(const char *path, char *moved) {
    if (!path || !root[0] || (strncmp(path, folder, strlen(folder)) && strncmp(path, "/etc/", 5))) return path;
    if (strlen(root) + strlen(path) >= PATH_MAX) return path;
    int earlier_error = errno;
    strcat(strcpy(moved, root), path);
    int host_comes_first = !tree_comes_first || !strncmp(path, "/etc/", 5);
    if (!(host_comes_first && exists(path)) && exists(moved)) path = moved;
    errno = earlier_error;
    return path;
}

/* Every argument of these functions is an integer or a pointer, so it can be passed on without knowing its type. */
typedef void *word;
#define PASS_ON(name, ...)                                           \
    char moved[PATH_MAX];                                            \
    static word (*real)(word, word, word, word, word, word);         \
    if (!real) real = dlsym(RTLD_NEXT, #name);                       \
    path = (word)relocated(path, moved);                             \
    return real(__VA_ARGS__);
#define PATH_FIRST(name)                                                 \
    word wrap_##name(word, word, word, word, word, word) __asm__(#name); \
    word wrap_##name(word path, word b, word c, word d, word e, word f) { PASS_ON(name, path, b, c, d, e, f) }
#define PATH_SECOND(name)                                                \
    word wrap_##name(word, word, word, word, word, word) __asm__(#name); \
    word wrap_##name(word a, word path, word c, word d, word e, word f) { PASS_ON(name, a, path, c, d, e, f) }

PATH_FIRST(open) PATH_FIRST(open64) PATH_FIRST(__open_2) PATH_FIRST(__open64_2)
PATH_FIRST(fopen) PATH_FIRST(fopen64) PATH_FIRST(freopen) PATH_FIRST(freopen64) PATH_FIRST(opendir)
PATH_FIRST(stat) PATH_FIRST(stat64) PATH_FIRST(lstat) PATH_FIRST(lstat64)
PATH_FIRST(access) PATH_FIRST(eaccess) PATH_FIRST(euidaccess) PATH_FIRST(chdir)
PATH_FIRST(readlink) PATH_FIRST(canonicalize_file_name) PATH_FIRST(symlink) PATH_FIRST(symlinkat)
PATH_FIRST(execve) PATH_FIRST(execv) PATH_FIRST(execvp) PATH_FIRST(execvpe)
PATH_SECOND(openat) PATH_SECOND(openat64) PATH_SECOND(__openat_2) PATH_SECOND(__openat64_2)
PATH_SECOND(fstatat) PATH_SECOND(fstatat64) PATH_SECOND(statx) PATH_SECOND(faccessat)
PATH_SECOND(__xstat) PATH_SECOND(__xstat64) PATH_SECOND(__lxstat) PATH_SECOND(__lxstat64)
PATH_SECOND(posix_spawn) PATH_SECOND(posix_spawnp)
#ifndef ONLY_DATA
PATH_FIRST(dlopen) /* for the compiled modules of an unpacked Perl */
#endif
