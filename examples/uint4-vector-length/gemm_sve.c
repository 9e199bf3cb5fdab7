/* One row of the product, in two passes: the low halves of the weights' bytes, and then the high ones. */
#include <arm_sve.h>
#include <stddef.h>

static svfloat32_t half_sums(svbool_t active, size_t k, size_t n, const float *a, const uint8_t *packed, unsigned high)
{
    svfloat32_t sums = svdup_f32(0);
    for (size_t p = high; p < k; p += 2) {
        const svuint32_t bytes = svld1ub_u32(active, packed + p / 2 * n);
        const svuint32_t weights = svand_n_u32_x(active, svlsr_n_u32_x(active, bytes, 4 * high), 15);
        sums = svmla_n_f32_x(active, sums, svcvt_f32_u32_x(active, weights), a[p]);
    }
    return sums;
}

void row_sve(size_t k, size_t n, const float *a, const uint8_t *packed, float *c)
{
    for (size_t j = 0; j < n; j += svcntw()) {
        const svbool_t active = svwhilelt_b32_u64(j, n);
        svst1_f32(active, c + j, half_sums(active, k, n, a, packed + j, 0));
    }
#ifdef FIXED
    const size_t lanes = svcntw();
#else
    const size_t lanes = 8; /* The bug: a vector holds eight floats only at 256 bits. */
#endif
    for (size_t j = 0; j < n; j += lanes) {
        const svbool_t active = svwhilelt_b32_u64(j, n);
        const svfloat32_t high = half_sums(active, k, n, a, packed + j, 1);
        svst1_f32(active, c + j, svadd_f32_x(active, svld1_f32(active, c + j), high));
    }
}
