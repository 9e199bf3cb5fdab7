#include <arm_neon.h>

#include "paths.h"

int32_t u8s8_neon(size_t k, const uint8_t *a, uint8_t zero, const int8_t *b)
{
    const uint8x8_t zeros = vdup_n_u8(zero);
    int32x4_t sums = vdupq_n_s32(0);
    size_t p = 0;
    for (; p + 8 <= k; p += 8) {
        /* The difference wraps modulo 2^16, so it is right when read as signed. */
        const int16x8_t a16 = vreinterpretq_s16_u16(vsubl_u8(vld1_u8(a + p), zeros));
        const int16x8_t b16 = vmovl_s8(vld1_s8(b + p));
        sums = vmlal_high_s16(vmlal_s16(sums, vget_low_s16(a16), vget_low_s16(b16)), a16, b16);
    }
    return vaddvq_s32(sums) + u8s8_scalar(k - p, a + p, zero, b + p);
}

void u4_neon(size_t k, size_t n, const float *a, const uint32_t *words, size_t stride, uint8_t zero, float *c)
{
    const int32x4_t zeros = vdupq_n_s32(zero);
    const uint32x4_t nibble = vdupq_n_u32(15);
    size_t j = 0;
    for (; j + 4 <= n; j += 4) {
        float32x4_t sums = vdupq_n_f32(0);
        for (size_t p = 0; p < k; p++) {
            const int32x4_t right = vdupq_n_s32(-(int)(p % 8 * 4));
            const uint32x4_t codes = vandq_u32(vshlq_u32(vld1q_u32(words + p / 8 * stride + j), right), nibble);
            sums = vfmaq_n_f32(sums, vcvtq_f32_s32(vsubq_s32(vreinterpretq_s32_u32(codes), zeros)), a[p]);
        }
        vst1q_f32(c + j, sums);
    }
    u4_scalar(k, n - j, a, words + j, stride, zero, c + j);
}
