/* These loops work at any vector length. Predicates handle the tails. */
#include <arm_sve.h>

#include "paths.h"

float dot_sve(size_t n, const float *x, const float *y)
{
    svfloat32_t sums = svdup_f32(0);
    for (size_t i = 0; i < n; i += svcntw()) {
        const svbool_t active = svwhilelt_b32_u64(i, n);
        /* This needs the merging form (_m), since lanes past the tail still hold earlier sums. */
        sums = svmla_f32_m(active, sums, svld1_f32(active, x + i), svld1_f32(active, y + i));
    }
    return svaddv_f32(svptrue_b32(), sums);
}

void row_sve(size_t k, size_t n, const float *a, const float *b, size_t stride, float *c)
{
    for (size_t j = 0; j < n; j += svcntw()) {
        const svbool_t active = svwhilelt_b32_u64(j, n);
        svfloat32_t sums = svdup_f32(0);
        for (size_t p = 0; p < k; p++)
            sums = svmla_n_f32_x(active, sums, svld1_f32(active, b + p * stride + j), a[p]);
        svst1_f32(active, c + j, sums);
    }
}
