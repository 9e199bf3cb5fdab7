/* The C library's functions over arrays: y[i] = f(x[i]). */
#ifndef LIBM_H
#define LIBM_H

#include <stddef.h>

void exp_f32(size_t n, const float *x, float *y);
void log_f32(size_t n, const float *x, float *y);
void sin_f32(size_t n, const float *x, float *y);
void tanh_f32(size_t n, const float *x, float *y);
void erf_f32(size_t n, const float *x, float *y);
void sqrt_f32(size_t n, const float *x, float *y);

#endif
