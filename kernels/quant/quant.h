/* Quantised arithmetic. A code q stands for (q - zero) * scale. Matrices are row-major. */
#ifndef QUANT_H
#define QUANT_H

#include <stddef.h>
#include <stdint.h>

/* y = x / scale + zero, rounded to nearest with ties to even, and saturated. NaN gives the code `zero`. */
void quantise_u8(size_t n, const float *x, float scale, uint8_t zero, uint8_t *y);

/* y = x * multiplier / 2^shift + zero, with ties away from zero, and saturated. The shift is from 1 to 62. */
void requantise_u8(size_t n, const int32_t *x, int32_t multiplier, unsigned shift, uint8_t zero, uint8_t *y);

/* c = (a - zero) * transpose(b), exactly: a is m x k and b is n x k. Sums fit for any k up to 65536. */
void matmul_u8s8(size_t m, size_t k, size_t n, const uint8_t *a, uint8_t zero, const int8_t *b, int32_t *c);

/* c = a * ((w - zero) * scales), for k x n weights of 4 bits and one scale per column. `words` is ceil(k / 8) x n:
   w[p][j] lies in words[p / 8][j], from bit 4 * (p % 8) up. */
void gemm_u4(size_t m, size_t k, size_t n, const float *a, const uint32_t *words, uint8_t zero, const float *scales,
             float *c);

/* The code path of this thread's last product: scalar, avx2, neon or sve. */
const char *quant_path(void);

#endif
