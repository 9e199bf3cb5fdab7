#include "quant.h"

#include <math.h>

#include "cpu.h"
#include "paths.h"

struct path {
    const char *name;
    u8s8_loop *u8s8;
    u4_loop *u4;
};

static _Thread_local const char *last_path = "none";

const char *quant_path(void) { return last_path; }

static struct path best_path(void)
{
#if defined(__x86_64__)
    if (cpu_has_avx2_fma())
        return (struct path){"avx2", u8s8_avx2, u4_avx2};
#elif defined(__aarch64__)
    return cpu_has_sve() ? (struct path){"sve", u8s8_sve, u4_sve} : (struct path){"neon", u8s8_neon, u4_neon};
#endif
    return (struct path){"scalar", u8s8_scalar, u4_scalar};
}

static struct path take_path(void)
{
    const struct path path = best_path();
    last_path = path.name;
    return path;
}

void quantise_u8(size_t n, const float *x, float scale, uint8_t zero, uint8_t *y)
{
    for (size_t i = 0; i < n; i++) {
        /* The store drops the x87's extra bits, which could move a quotient off a tie. */
        const volatile float quotient = x[i] / scale;
        const float code = rintf(quotient) + zero;
        /* Saturate first: converting a float that does not fit is undefined, and targets do differ. */
        y[i] = isnan(code) ? zero : code < 0 ? 0 : code > 255 ? 255 : (uint8_t)code;
    }
}

void requantise_u8(size_t n, const int32_t *x, int32_t multiplier, unsigned shift, uint8_t zero, uint8_t *y)
{
    const int64_t half = INT64_C(1) << (shift - 1);
    for (size_t i = 0; i < n; i++) {
        const int64_t product = (int64_t)x[i] * multiplier;
        const int64_t code = zero + (product < 0 ? -((half - product) >> shift) : (half + product) >> shift);
        y[i] = code < 0 ? 0 : code > 255 ? 255 : (uint8_t)code;
    }
}

int32_t u8s8_scalar(size_t k, const uint8_t *a, uint8_t zero, const int8_t *b)
{
    int32_t sum = 0;
    for (size_t p = 0; p < k; p++)
        sum += (a[p] - zero) * b[p];
    return sum;
}

void matmul_u8s8(size_t m, size_t k, size_t n, const uint8_t *a, uint8_t zero, const int8_t *b, int32_t *c)
{
    u8s8_loop *const loop = take_path().u8s8;
    for (size_t i = 0; i < m; i++)
        for (size_t j = 0; j < n; j++)
            c[i * n + j] = loop(k, a + i * k, zero, b + j * k);
}

void u4_scalar(size_t k, size_t n, const float *a, const uint32_t *words, size_t stride, uint8_t zero, float *c)
{
    for (size_t j = 0; j < n; j++) {
        float sum = 0;
        for (size_t p = 0; p < k; p++) {
            /* Shift the word. Reading it as bytes would reorder the weights on a big-endian target. */
            const int code = words[p / 8 * stride + j] >> (p % 8 * 4) & 15;
            sum += a[p] * (float)(code - zero);
        }
        c[j] = sum;
    }
}

void gemm_u4(size_t m, size_t k, size_t n, const float *a, const uint32_t *words, uint8_t zero, const float *scales,
             float *c)
{
    u4_loop *const loop = take_path().u4;
    for (size_t i = 0; i < m; i++) {
        loop(k, n, a + i * k, words, n, zero, c + i * n);
        for (size_t j = 0; j < n; j++)
            c[i * n + j] *= scales[j];
    }
}
