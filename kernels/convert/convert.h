/* Conversions between float and the narrow formats, in integer arithmetic: the bits are the same on every
   target and in every floating-point mode.

   Narrowing rounds to nearest, ties to even, keeps subnormals, and turns each NaN into the quiet NaN of its
   sign. Overflow gives infinity, or NaN in e4m3fn, which has no infinity. Widening is exact. */
#ifndef CONVERT_H
#define CONVERT_H

#include <stddef.h>
#include <stdint.h>

void bf16_from_f32(size_t n, const float *x, uint16_t *y);
void bf16_to_f32(size_t n, const uint16_t *x, float *y);

void f16_from_f32(size_t n, const float *x, uint16_t *y);
void f16_to_f32(size_t n, const uint16_t *x, float *y);

void e4m3fn_from_f32(size_t n, const float *x, uint8_t *y);
void e4m3fn_to_f32(size_t n, const uint8_t *x, float *y);

void e5m2_from_f32(size_t n, const float *x, uint8_t *y);
void e5m2_to_f32(size_t n, const uint8_t *x, float *y);

/* y = a + b, where a is bfloat16 and the addition is done in float. */
void bf16_add_f32(size_t n, const uint16_t *a, const float *b, float *y);

#endif
