/* These loops work at any vector length. The last step of a loop asks for fewer elements, which handles the tails. */
#include "paths.h"

#ifdef HAS_RVV_LOOPS
#include <riscv_vector.h>

float dot_rvv(size_t n, const float *x, const float *y)
{
    const size_t lanes = __riscv_vsetvlmax_e32m1();
    const vfloat32m1_t zeros = __riscv_vfmv_v_f_f32m1(0, lanes);
    vfloat32m1_t sums = zeros;
    for (size_t i = 0, count; i < n; i += count) {
        count = __riscv_vsetvl_e32m1(n - i);
        const vfloat32m1_t xs = __riscv_vle32_v_f32m1(x + i, count), ys = __riscv_vle32_v_f32m1(y + i, count);
        /* This needs the form that leaves the tail undisturbed (_tu), since those lanes still hold earlier sums. */
        sums = __riscv_vfmacc_vv_f32m1_tu(sums, xs, ys, count);
    }
    return __riscv_vfmv_f_s_f32m1_f32(__riscv_vfredusum_vs_f32m1_f32m1(sums, zeros, lanes));
}

void row_rvv(size_t k, size_t n, const float *a, const float *b, size_t stride, float *c)
{
    for (size_t j = 0, count; j < n; j += count) {
        count = __riscv_vsetvl_e32m1(n - j);
        vfloat32m1_t sums = __riscv_vfmv_v_f_f32m1(0, count);
        for (size_t p = 0; p < k; p++)
            sums = __riscv_vfmacc_vf_f32m1(sums, a[p], __riscv_vle32_v_f32m1(b + p * stride + j, count), count);
        __riscv_vse32_v_f32m1(c + j, sums, count);
    }
}
#endif
