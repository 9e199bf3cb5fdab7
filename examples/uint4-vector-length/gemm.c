#include "gemm.h"

#ifdef __aarch64__
#include <sys/auxv.h>

void row_sve(size_t k, size_t n, const float *a, const uint8_t *packed, float *c);
#endif

static void row_plain(size_t k, size_t n, const float *a, const uint8_t *packed, float *c)
{
    for (size_t j = 0; j < n; j++) {
        c[j] = 0;
        for (size_t p = 0; p < k; p++)
            c[j] += a[p] * (packed[p / 2 * n + j] >> p % 2 * 4 & 15);
    }
}

void gemm_u4(size_t m, size_t k, size_t n, const float *a, const uint8_t *packed, float *c)
{
    void (*row)(size_t, size_t, const float *, const uint8_t *, float *) = row_plain;
#ifdef __aarch64__
    if (getauxval(AT_HWCAP) & HWCAP_SVE)
        row = row_sve;
#endif
    for (size_t i = 0; i < m; i++)
        row(k, n, a + i * k, packed, c + i * n);
}
