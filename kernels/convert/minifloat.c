/* f16 and fp8. Unlike bfloat16 they have fewer exponents than a float, so their subnormals need shifting. */
#include "convert.h"
#include "float_bits.h"

/* `largest`, `overflow` and `nan` are codes without their sign. */
struct format {
    unsigned width, fraction_bits, bias;
    uint32_t largest, overflow, nan;
};

static const struct format F16 = {16, 10, 15, .largest = 0x7bff, .overflow = 0x7c00, .nan = 0x7e00};
static const struct format E5M2 = {8, 2, 15, .largest = 0x7b, .overflow = 0x7c, .nan = 0x7e};
static const struct format E4M3FN = {8, 3, 7, .largest = 0x7e, .overflow = 0x7f, .nan = 0x7f};

static inline uint32_t narrow_magnitude(const struct format *f, uint32_t bits)
{
    const unsigned exponent = bits >> 23, rebias = 127 - f->bias, dropped = 23 - f->fraction_bits;
    if (bits > F32_INFINITY)
        return f->nan;
    if (exponent > rebias) {
        /* A carry out of the fraction raises the exponent, as it should. */
        const uint32_t code = shift_to_nearest_even(bits - (rebias << 23), dropped);
        return code > f->largest ? f->overflow : code;
    }
    /* A subnormal loses one more bit for each binade below the normal range. A shift past 24 rounds to zero. */
    const unsigned shift = dropped + rebias + 1 - exponent;
    return shift > 24 ? 0 : shift_to_nearest_even((bits & 0x7fffff) | 0x800000, shift);
}

static inline uint32_t widen_magnitude(const struct format *f, uint32_t code)
{
    if (code > f->largest)
        return code == f->overflow && code != f->nan ? F32_INFINITY : F32_NAN;
    if (code == 0)
        return 0;
    /* Shift a subnormal until it reads as a number of the lowest normal binade, and lower the exponent to match. */
    unsigned rebias = 127 - f->bias;
    for (; code >> f->fraction_bits == 0; code <<= 1)
        rebias--;
    return (code << (23 - f->fraction_bits)) + (rebias << 23);
}

static inline uint32_t narrow(const struct format *f, uint32_t bits)
{
    return bits >> 31 << (f->width - 1) | narrow_magnitude(f, bits & ~F32_SIGN);
}

static inline uint32_t widen(const struct format *f, uint32_t code)
{
    const uint32_t sign = 1u << (f->width - 1);
    return (code & sign ? F32_SIGN : 0) | widen_magnitude(f, code & ~sign);
}

void f16_from_f32(size_t n, const float *x, uint16_t *y)
{
    for (size_t i = 0; i < n; i++)
        y[i] = (uint16_t)narrow(&F16, load_bits(&x[i]));
}

void f16_to_f32(size_t n, const uint16_t *x, float *y)
{
    for (size_t i = 0; i < n; i++)
        store_bits(&y[i], widen(&F16, x[i]));
}

void e4m3fn_from_f32(size_t n, const float *x, uint8_t *y)
{
    for (size_t i = 0; i < n; i++)
        y[i] = (uint8_t)narrow(&E4M3FN, load_bits(&x[i]));
}

void e4m3fn_to_f32(size_t n, const uint8_t *x, float *y)
{
    for (size_t i = 0; i < n; i++)
        store_bits(&y[i], widen(&E4M3FN, x[i]));
}

void e5m2_from_f32(size_t n, const float *x, uint8_t *y)
{
    for (size_t i = 0; i < n; i++)
        y[i] = (uint8_t)narrow(&E5M2, load_bits(&x[i]));
}

void e5m2_to_f32(size_t n, const uint8_t *x, float *y)
{
    for (size_t i = 0; i < n; i++)
        store_bits(&y[i], widen(&E5M2, x[i]));
}
