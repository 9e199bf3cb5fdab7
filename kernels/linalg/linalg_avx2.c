/* Tails are scalar: under QEMU 7.2 a masked load faults on lanes that it should not touch. */
#include <immintrin.h>

#include "paths.h"

float dot_avx2(size_t n, const float *x, const float *y)
{
    __m256 sums = _mm256_setzero_ps();
    size_t i = 0;
    for (; i + 8 <= n; i += 8)
        sums = _mm256_fmadd_ps(_mm256_loadu_ps(x + i), _mm256_loadu_ps(y + i), sums);
    const __m128 four = _mm_add_ps(_mm256_castps256_ps128(sums), _mm256_extractf128_ps(sums, 1));
    const __m128 two = _mm_add_ps(four, _mm_movehl_ps(four, four));
    return _mm_cvtss_f32(_mm_add_ss(two, _mm_movehdup_ps(two))) + dot_scalar(n - i, x + i, y + i);
}

void row_avx2(size_t k, size_t n, const float *a, const float *b, size_t stride, float *c)
{
    size_t j = 0;
    for (; j + 8 <= n; j += 8) {
        __m256 sums = _mm256_setzero_ps();
        for (size_t p = 0; p < k; p++)
            sums = _mm256_fmadd_ps(_mm256_set1_ps(a[p]), _mm256_loadu_ps(b + p * stride + j), sums);
        _mm256_storeu_ps(c + j, sums);
    }
    row_scalar(k, n - j, a, b + j, stride, c + j);
}
