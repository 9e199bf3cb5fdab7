#include <arm_neon.h>

#include "paths.h"

float dot_neon(size_t n, const float *x, const float *y)
{
    float32x4_t sums = vdupq_n_f32(0);
    size_t i = 0;
    for (; i + 4 <= n; i += 4)
        sums = vfmaq_f32(sums, vld1q_f32(x + i), vld1q_f32(y + i));
    return vaddvq_f32(sums) + dot_scalar(n - i, x + i, y + i);
}

void row_neon(size_t k, size_t n, const float *a, const float *b, size_t stride, float *c)
{
    size_t j = 0;
    for (; j + 4 <= n; j += 4) {
        float32x4_t sums = vdupq_n_f32(0);
        for (size_t p = 0; p < k; p++)
            sums = vfmaq_n_f32(sums, vld1q_f32(b + p * stride + j), a[p]);
        vst1q_f32(c + j, sums);
    }
    row_scalar(k, n - j, a, b + j, stride, c + j);
}
