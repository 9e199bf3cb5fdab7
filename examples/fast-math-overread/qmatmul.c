/* A quantised product with a "fast math" path, which multiplies in bfloat16 where the CPU can. */
#include "qmatmul.h"

#include <math.h>
#include <string.h>

enum { MAX_K = 64 };

static float dot_plain(size_t k, const float *row, const float *column)
{
    float sum = 0;
    for (size_t p = 0; p < k; p++)
        sum += row[p] * column[p];
    return sum;
}

#ifdef __aarch64__
#include <arm_neon.h>
#include <sys/auxv.h>

__attribute__((target("arch=armv8.2-a+bf16"))) static float dot_bf16(size_t k, const float *row, const float *column)
{
    float32x2_t sums = vdup_n_f32(0);
    for (size_t p = 0; p < k; p += 4) {
#ifdef FIXED
        float group[4] = {0};
        memcpy(group, row + p, (k - p < 4 ? k - p : 4) * sizeof *group);
#else
        /* The bug: only the column is padded to a multiple of four. Its zeros cancel what is read of the next
         * row, but the last row has no next row, so the load runs past the matrix. */
        const float *group = row + p;
#endif
        sums = vbfdot_f32(sums, vcvt_bf16_f32(vld1q_f32(group)), vcvt_bf16_f32(vld1q_f32(column + p)));
    }
    return vaddv_f32(sums);
}
#endif

void qmatmul(size_t m, size_t k, size_t n, const float *a, const int8_t *b, float scale, int8_t *c)
{
    float (*dot)(size_t, const float *, const float *) = dot_plain;
#ifdef __aarch64__
    if (getauxval(AT_HWCAP2) & HWCAP2_BF16)
        dot = dot_bf16;
#endif
    for (size_t j = 0; j < n; j++) {
        float column[MAX_K] = {0};
        for (size_t p = 0; p < k; p++)
            column[p] = b[p * n + j];
        for (size_t i = 0; i < m; i++)
            c[i * n + j] = (int8_t)fminf(fmaxf(nearbyintf(scale * dot(k, a + i * k, column)), -128), 127);
    }
}
