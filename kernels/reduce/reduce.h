/* Sums, and the row-wise operations that are built on them. Matrices are row-major, m x n. */
#ifndef REDUCE_H
#define REDUCE_H

#include <stddef.h>

/* Sums pairwise, so the error grows with log n. */
float sum(size_t n, const float *x);

/* y = exp(x) / sum(exp(x)) in each row. An element of -infinity gives 0; each row needs a finite one. */
void softmax(size_t m, size_t n, const float *x, float *y);

/* y = (x - mean) / sqrt(variance + epsilon) * gain + bias in each row. The variance divides by n. */
void layer_norm(size_t m, size_t n, const float *x, const float *gain, const float *bias, float epsilon, float *y);

#endif
