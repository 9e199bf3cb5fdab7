/* A library that asks each of its implementations in turn whether it supports a problem. */
#include "matvec.h"

#include <assert.h>
#include <stdbool.h>

enum type { F32, S8 };

struct problem {
    enum type type;
    size_t m, k;
    const void *a, *x;
    void *y;
};

#ifdef __aarch64__
#include <arm_neon.h>

static bool neon_accepts(const struct problem *p)
{
#ifndef FIXED
    assert(p->type == F32); /* The bug: for any other type, this should answer no instead of asserting. */
#endif
    return p->type == F32 && p->k % 4 == 0;
}

static void neon_run(const struct problem *p)
{
    const float *a = p->a, *x = p->x;
    for (size_t i = 0; i < p->m; i++) {
        float32x4_t sums = vdupq_n_f32(0);
        for (size_t j = 0; j < p->k; j += 4)
            sums = vfmaq_f32(sums, vld1q_f32(a + i * p->k + j), vld1q_f32(x + j));
        ((float *)p->y)[i] = vaddvq_f32(sums);
    }
}
#endif

static void plain_run(const struct problem *p)
{
    for (size_t i = 0; i < p->m; i++) {
        float real = 0;
        int32_t whole = 0;
        for (size_t j = 0; j < p->k; j++) {
            if (p->type == F32)
                real += ((const float *)p->a)[i * p->k + j] * ((const float *)p->x)[j];
            else
                whole += ((const int8_t *)p->a)[i * p->k + j] * ((const int8_t *)p->x)[j];
        }
        if (p->type == F32)
            ((float *)p->y)[i] = real;
        else
            ((int32_t *)p->y)[i] = whole;
    }
}

static void dispatch(struct problem p)
{
#ifdef __aarch64__
    if (neon_accepts(&p)) {
        neon_run(&p);
        return;
    }
#endif
    plain_run(&p);
}

void matvec_f32(size_t m, size_t k, const float *a, const float *x, float *y)
{
    dispatch((struct problem){F32, m, k, a, x, y});
}

void matvec_s8(size_t m, size_t k, const int8_t *a, const int8_t *x, int32_t *y)
{
    dispatch((struct problem){S8, m, k, a, x, y});
}
