/* What GCC's libraries expect of glibc, and musl lacks; see musl.sh.
 * As C++, this file is the library's <bits/os_defines.h>. As C, it is the functions that go with that. */
#ifdef __cplusplus
#pragma once
#include <features.h>
#define __NO_CTYPE 1
#define _GLIBCXX_GTHREAD_USE_WEAK 0
#define _GLIBCXX_NATIVE_THREAD_ID pthread_self()
#define _GLIBCXX_NO_OBSOLETE_ISINF_ISNAN_DYNAMIC 1
typedef struct __locale_struct *__locale_t;
/* The bits in the table of __ctype_b_loc, which is big-endian on every machine. */
#define _ISbit(bit) (1 << (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? (bit) : (bit) ^ 8))
enum {
    _ISupper = _ISbit(0), _ISlower = _ISbit(1), _ISalpha = _ISbit(2), _ISdigit = _ISbit(3),
    _ISxdigit = _ISbit(4), _ISspace = _ISbit(5), _ISprint = _ISbit(6), _ISgraph = _ISbit(7),
    _ISblank = _ISbit(8), _IScntrl = _ISbit(9), _ISpunct = _ISbit(10), _ISalnum = _ISbit(11)
};
#else
#define _GNU_SOURCE
#include <errno.h>
#include <link.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
/* Each library has a copy of this file, and a program may define these names itself. */
#define WEAK __attribute__((weak))
#define MISSING(name) \
    WEAK void xrun_missing_##name(void) { \
        fputs("xrun-cannot: the compiler's library calls " #name ", which musl lacks\n", stderr); \
        _exit(127); \
    }

/* glibc's strerror_r returns the text, and musl's a number. */
WEAK char *xrun_strerror_r(int number, char *buffer, size_t size) { return strerror(number); }
WEAK char __libc_single_threaded;
WEAK int pthread_attr_setaffinity_np(void) { return ENOSYS; }
WEAK unsigned arc4random(void) {
    unsigned value;
    if (getentropy(&value, sizeof value)) abort();
    return value;
}

/* The C++ library reads glibc's locale object directly. musl takes the empty start of this one for the C locale, which
 * is also the only one that the C++ library has on Alpine. */
const void **__ctype_b_loc(void), **__ctype_tolower_loc(void), **__ctype_toupper_loc(void);
WEAK void *xrun_newlocale(int categories, const char *name) {
    static struct { const void *categories[13], *classes, *lower, *upper, *names[13]; } c;
    c.classes = *__ctype_b_loc(), c.lower = *__ctype_tolower_loc(), c.upper = *__ctype_toupper_loc();
    return !strcmp(name, "C") || !strcmp(name, "POSIX") ? &c : NULL;
}
WEAK void *xrun_duplocale(void *locale) { return locale; }
WEAK void xrun_freelocale(void *locale) {}

/* An exception needs the unwind table of the file that has an address. */
struct found { unsigned long long flags; void *address, *end, *map, *unwind_table; };
static int look_in(struct dl_phdr_info *file, size_t size, void *data) {
    struct found *found = data;
    int has_address = 0;
    found->unwind_table = NULL;
    for (const ElfW(Phdr) *part = file->dlpi_phdr; part < file->dlpi_phdr + file->dlpi_phnum; part++) {
        size_t start = file->dlpi_addr + part->p_vaddr;
        if (part->p_type == PT_LOAD) has_address |= (size_t)found->address - start < part->p_memsz;
        if (part->p_type == PT_GNU_EH_FRAME) found->unwind_table = (void *)start;
    }
    return has_address;
}
WEAK int _dl_find_object(void *address, struct found *found) {
    found->address = address;
    return dl_iterate_phdr(look_in, found) ? 0 : -1;
}

/* The destructors of `thread_local` objects run in reverse order, when their thread or the program ends. */
struct destructor { void (*function)(void *), *object; struct destructor *next; };
static __thread struct destructor *destructors;
static pthread_key_t at_thread_end;
static void destroy(void *unused) {
    for (struct destructor *last; (last = destructors); free(last)) {
        destructors = last->next;
        last->function(last->object);
    }
}
static void destroy_at_exit(void) { destroy(NULL); }
static void make_key(void) { pthread_key_create(&at_thread_end, destroy), atexit(destroy_at_exit); }
WEAK int __cxa_thread_atexit_impl(void (*function)(void *), void *object, void *library) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    struct destructor *added = malloc(sizeof *added);
    if (!added) return -1;
    pthread_once(&once, make_key);
    *added = (struct destructor){function, object, destructors};
    return pthread_setspecific(at_thread_end, destructors = added);
}
#endif
