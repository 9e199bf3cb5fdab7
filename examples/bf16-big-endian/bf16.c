/* Conversions between float and bfloat16, which is the top half of a float. */
#include <float.h>
#include <stdint.h>
#include <stdio.h>

typedef union {
    float value;
    uint32_t word;
    uint16_t half[2];
} bits;

#ifdef FIXED
static uint16_t top_half(bits x) { return x.word >> 16; }
static float widen(uint16_t h) { return (bits){.word = (uint32_t)h << 16}.value; }
#else
/* The bug: half[1] is the top half only on a little-endian CPU. */
static uint16_t top_half(bits x) { return x.half[1]; }
static float widen(uint16_t h) { return (bits){.half = {0, h}}.value; }
#endif

/* Rounds to nearest even, and flushes subnormals to zero. */
static uint16_t narrow(float value)
{
    bits x = {value};
    if (value > -FLT_MIN && value < FLT_MIN)
        return top_half(x) & 0x8000;
    x.word += 0x7fffu + (top_half(x) & 1u);
    return top_half(x);
}

int main(void)
{
    const uint16_t start = narrow(FLT_MIN), sum = narrow(widen(start) + FLT_MIN / 2);
    printf("sum=%g start=%g\n", widen(sum), widen(start));
    return 0;
}
