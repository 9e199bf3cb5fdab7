#include <immintrin.h>

#include "paths.h"

/* Both sides are widened to 16 bits. PMADDUBSW would save that step, but it saturates: 2 * 255 * 127 > 32767. */
int32_t u8s8_avx2(size_t k, const uint8_t *a, uint8_t zero, const int8_t *b)
{
    const __m256i zeros = _mm256_set1_epi16(zero);
    __m256i sums = _mm256_setzero_si256();
    size_t p = 0;
    for (; p + 16 <= k; p += 16) {
        const __m256i a16 = _mm256_cvtepu8_epi16(_mm_loadu_si128((const __m128i_u *)(a + p)));
        const __m256i b16 = _mm256_cvtepi8_epi16(_mm_loadu_si128((const __m128i_u *)(b + p)));
        sums = _mm256_add_epi32(sums, _mm256_madd_epi16(_mm256_sub_epi16(a16, zeros), b16));
    }
    const __m128i four = _mm_add_epi32(_mm256_castsi256_si128(sums), _mm256_extracti128_si256(sums, 1));
    const __m128i two = _mm_hadd_epi32(four, four);
    return _mm_cvtsi128_si32(_mm_hadd_epi32(two, two)) + u8s8_scalar(k - p, a + p, zero, b + p);
}

void u4_avx2(size_t k, size_t n, const float *a, const uint32_t *words, size_t stride, uint8_t zero, float *c)
{
    const __m256i zeros = _mm256_set1_epi32(zero), nibble = _mm256_set1_epi32(15);
    size_t j = 0;
    for (; j + 8 <= n; j += 8) {
        __m256 sums = _mm256_setzero_ps();
        for (size_t p = 0; p < k; p++) {
            const __m256i packed = _mm256_loadu_si256((const __m256i_u *)(words + p / 8 * stride + j));
            const __m256i codes = _mm256_and_si256(_mm256_srli_epi32(packed, (int)(p % 8 * 4)), nibble);
            sums = _mm256_fmadd_ps(_mm256_set1_ps(a[p]), _mm256_cvtepi32_ps(_mm256_sub_epi32(codes, zeros)), sums);
        }
        _mm256_storeu_ps(c + j, sums);
    }
    u4_scalar(k, n - j, a, words + j, stride, zero, c + j);
}
