/* Floats as integers. Whole words are copied, never halves, so byte order does not matter. Floats are passed by
   pointer because loading one into an x87 register would quieten a signalling NaN. */
#ifndef FLOAT_BITS_H
#define FLOAT_BITS_H

#include <stdint.h>
#include <string.h>

#define F32_SIGN 0x80000000u
#define F32_INFINITY 0x7f800000u
#define F32_NAN 0x7fc00000u

static inline uint32_t load_bits(const float *x)
{
    uint32_t bits;
    memcpy(&bits, x, sizeof bits);
    return bits;
}

static inline void store_bits(float *y, uint32_t bits) { memcpy(y, &bits, sizeof bits); }

/* value / 2^shift to the nearest integer, ties to even. It adds just under a half before shifting, and one more if
   the quotient is odd, so a tie rounds up only from an odd quotient. */
static inline uint32_t shift_to_nearest_even(uint32_t value, unsigned shift)
{
    return (value + (1u << (shift - 1)) - 1 + (value >> shift & 1)) >> shift;
}

/* A bfloat16 is the upper half of a float. NaN is handled separately, since rounding could make it infinity or 0. */
static inline uint16_t bf16_from_bits(uint32_t bits)
{
    if ((bits & ~F32_SIGN) > F32_INFINITY)
        return (uint16_t)(((bits & F32_SIGN) | F32_NAN) >> 16);
    return (uint16_t)shift_to_nearest_even(bits, 16);
}

static inline uint32_t bf16_to_bits(uint16_t value) { return (uint32_t)value << 16; }

#endif
