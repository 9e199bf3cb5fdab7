/* Intercepts a program's calls to its maths library, through the linker's --wrap. libm.py puts a line in front of
 * this file that defines FUNCTIONS.
 *
 * $XRUN_LIBM names a folder. If it holds a file `replay`, calls that are listed there get the listed result.
 * Otherwise each call is added to the file `record`. A call is four big-endian words: the function's number,
 * two arguments and the result, all as the bits of doubles. `replay` is sorted.
 */
#define _GNU_SOURCE
#define _FILE_OFFSET_BITS 64
#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { KEY = 24, CALL = 32, MOST_CALLS = 1 << 21 };

static const unsigned char *listed;
static size_t listed_count, recorded;
static int record_fd = -1;

__attribute__((constructor(101))) static void begin(void) {
    const char *folder = getenv("XRUN_LIBM");
    char path[4096];
    if (!folder) return;
    int saved_errno = errno;
    snprintf(path, sizeof path, "%s/replay", folder);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) {
        snprintf(path, sizeof path, "%s/record", folder);
        record_fd = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    } else {
        size_t size = (size_t)lseek(fd, 0, SEEK_END);
        listed = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);
        listed_count = listed == MAP_FAILED ? 0 : size / CALL;
        close(fd);
    }
    errno = saved_errno;
}

static void store(unsigned char *to, double value) {
    uint64_t bits;
    memcpy(&bits, &value, 8);
    for (int i = 0; i < 8; i++) to[i] = (unsigned char)(bits >> (56 - 8 * i));
}

static int by_key(const void *a, const void *b) { return memcmp(a, b, KEY); }

static double through(int function, double x, double y, double result) {
    unsigned char call[CALL] = {0};
    call[7] = (unsigned char)function;
    store(call + 8, x), store(call + 16, y), store(call + KEY, result);
    if (record_fd >= 0 && recorded++ < MOST_CALLS && write(record_fd, call, CALL) != CALL) record_fd = -1;
    const unsigned char *found = listed_count ? bsearch(call, listed, listed_count, CALL, by_key) : NULL;
    uint64_t bits = 0;
    for (int i = 0; found && i < 8; i++) bits = bits << 8 | found[KEY + i];
    if (found) memcpy(&result, &bits, 8);
    return result;
}

#define HIDDEN __attribute__((weak, visibility("hidden")))
#define ARGUMENTS_1(number, type, name)                                                                                \
    type __real_##name(type);                                                                                          \
    HIDDEN type __wrap_##name(type x) { return (type)through(number, x, 0, __real_##name(x)); }
#define ARGUMENTS_2(number, type, name)                                                                                \
    type __real_##name(type, type);                                                                                    \
    HIDDEN type __wrap_##name(type x, type y) { return (type)through(number, x, y, __real_##name(x, y)); }

FUNCTIONS
