/* These loops work at any vector length. Predicates handle the tails. */
#include <arm_sve.h>

#include "paths.h"

/* SDOT needs both sides signed, so a - zero is split into (a - 128) + (128 - zero). */
int32_t u8s8_sve(size_t k, const uint8_t *a, uint8_t zero, const int8_t *b)
{
    svint32_t products = svdup_s32(0), b_sums = svdup_s32(0);
    for (size_t p = 0; p < k; p += svcntb()) {
        const svbool_t active = svwhilelt_b8_u64(p, k);
        const svint8_t a8 = svreinterpret_s8_u8(sveor_n_u8_x(active, svld1_u8(active, a + p), 0x80));
        const svint8_t b8 = svld1_s8(active, b + p); /* Lanes past the tail load as 0, and add nothing. */
        products = svdot_s32(products, a8, b8);
        b_sums = svdot_n_s32(b_sums, b8, 1);
    }
    return (int32_t)(svaddv_s32(svptrue_b32(), products) + (128 - zero) * svaddv_s32(svptrue_b32(), b_sums));
}

void u4_sve(size_t k, size_t n, const float *a, const uint32_t *words, size_t stride, uint8_t zero, float *c)
{
    for (size_t j = 0; j < n; j += svcntw()) {
        const svbool_t active = svwhilelt_b32_u64(j, n);
        svfloat32_t sums = svdup_f32(0);
        for (size_t p = 0; p < k; p++) {
            const svuint32_t packed = svld1_u32(active, words + p / 8 * stride + j);
            const svuint32_t codes = svand_n_u32_x(active, svlsr_n_u32_x(active, packed, p % 8 * 4), 15);
            const svint32_t weights = svsub_n_s32_x(active, svreinterpret_s32_u32(codes), zero);
            sums = svmla_n_f32_x(active, sums, svcvt_f32_s32_x(active, weights), a[p]);
        }
        svst1_f32(active, c + j, sums);
    }
}
