/* Turns an invalid operation, which would make a NaN, into SIGFPE. */
#define _GNU_SOURCE
#include <fenv.h>

__attribute__((constructor)) static void trap_invalid_operations(void) { feenableexcept(FE_INVALID); }
