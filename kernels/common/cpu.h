/* What the running CPU can do. Include this only in files built without SIMD flags. */
#ifndef CPU_H
#define CPU_H

#include <stdbool.h>

#if defined(__x86_64__)

static inline bool cpu_has_avx2_fma(void) { return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"); }

#elif defined(__aarch64__)
#include <sys/auxv.h>

/* The bits are Linux's ABI. They are spelled out because older C libraries lack their names. */
static inline bool cpu_has_sve(void) { return getauxval(AT_HWCAP) >> 22 & 1; }
static inline bool cpu_has_bf16(void) { return getauxval(AT_HWCAP2) >> 14 & 1; }

#elif defined(__s390x__)
#include <sys/auxv.h>

/* The z13's vector facility has doubles only. Floats came with the z14's enhancements, VXE. */
static inline bool cpu_has_vxe(void) { return getauxval(AT_HWCAP) >> 13 & 1; }

#elif defined(__riscv)
#include <sys/auxv.h>

static inline bool cpu_has_rvv(void) { return getauxval(AT_HWCAP) >> ('v' - 'a') & 1; }

#endif
#endif
