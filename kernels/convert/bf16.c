#include "convert.h"
#include "float_bits.h"

void bf16_from_f32(size_t n, const float *x, uint16_t *y)
{
    for (size_t i = 0; i < n; i++)
        y[i] = bf16_from_bits(load_bits(&x[i]));
}

void bf16_to_f32(size_t n, const uint16_t *x, float *y)
{
    for (size_t i = 0; i < n; i++)
        store_bits(&y[i], bf16_to_bits(x[i]));
}

void bf16_add_f32(size_t n, const uint16_t *a, const float *b, float *y)
{
    for (size_t i = 0; i < n; i++) {
        float wide;
        store_bits(&wide, bf16_to_bits(a[i]));
        y[i] = wide + b[i];
    }
}
