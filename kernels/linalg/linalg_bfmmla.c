/* BFMMLA ignores the floating-point control register: it rounds to odd, and flushes subnormals to zero. */
#include <arm_neon.h>

#include "paths.h"

static bfloat16x8_t load_tile(const uint16_t *tile) { return vreinterpretq_bf16_u16(vld1q_u16(tile)); }

void block_bfmmla(size_t tiles, const uint16_t *a, const uint16_t *b, float c[TILE_LINES][TILE_LINES])
{
    float32x4_t sums = vdupq_n_f32(0);
    for (size_t t = 0; t < tiles; t++)
        sums = vbfmmlaq_f32(sums, load_tile(a + t * TILE), load_tile(b + t * TILE));
    vst1_f32(c[0], vget_low_f32(sums));
    vst1_f32(c[1], vget_high_f32(sums));
}
