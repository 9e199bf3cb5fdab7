/* The s390x vector facility, from the z14 on. */
#include <vecintrin.h>

#include "paths.h"

float dot_vx(size_t n, const float *x, const float *y)
{
    __vector float sums = vec_splats(0.0f);
    size_t i = 0;
    for (; i + 4 <= n; i += 4)
        sums = vec_madd(vec_xl(0, x + i), vec_xl(0, y + i), sums);
    return (sums[0] + sums[1]) + (sums[2] + sums[3]) + dot_scalar(n - i, x + i, y + i);
}

void row_vx(size_t k, size_t n, const float *a, const float *b, size_t stride, float *c)
{
    size_t j = 0;
    for (; j + 4 <= n; j += 4) {
        __vector float sums = vec_splats(0.0f);
        for (size_t p = 0; p < k; p++)
            sums = vec_madd(vec_splats(a[p]), vec_xl(0, b + p * stride + j), sums);
        vec_xst(sums, 0, c + j);
    }
    row_scalar(k, n - j, a, b + j, stride, c + j);
}
