/* Dot and matrix products of floats. Matrices are row-major: a is m x k, b is k x n and c is m x n. */
#ifndef LINALG_H
#define LINALG_H

#include <stddef.h>

float dot(size_t n, const float *x, const float *y);

void matmul_f32(size_t m, size_t k, size_t n, const float *a, const float *b, float *c);

/* Constant weights are packed once, into ceil(n / PANEL) panels of k x PANEL floats. Zeros fill the last one. */
enum { PANEL = 16 };
void pack_weights_f32(size_t k, size_t n, const float *b, float *packed);
void matmul_f32_prepacked(size_t m, size_t k, size_t n, const float *a, const float *packed, float *c);

/* Fast-math: rounds a and b to bfloat16, and sums in float. Subnormals may be flushed to zero.
   Returns 0, or -1 if there was no memory for the rounded copies. */
int matmul_bf16(size_t m, size_t k, size_t n, const float *a, const float *b, float *c);

/* The code path of this thread's last product: scalar, avx2, neon, sve, vx or bfmmla. */
const char *linalg_path(void);

#endif
