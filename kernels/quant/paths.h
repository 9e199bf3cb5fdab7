/* The inner loops, one set for each instruction set. */
#ifndef QUANT_PATHS_H
#define QUANT_PATHS_H

#include <stddef.h>
#include <stdint.h>

/* The sum of (a[p] - zero) * b[p] over p < k. */
typedef int32_t u8s8_loop(size_t k, const uint8_t *a, uint8_t zero, const int8_t *b);

/* One row of gemm_u4, before scaling, for n columns. Rows of words lie `stride` apart. */
typedef void u4_loop(size_t k, size_t n, const float *a, const uint32_t *words, size_t stride, uint8_t zero, float *c);

u8s8_loop u8s8_scalar, u8s8_avx2, u8s8_neon, u8s8_sve;
u4_loop u4_scalar, u4_avx2, u4_neon, u4_sve;

#endif
