#include "libm.h"

#include <math.h>

static void map(float (*function)(float), size_t n, const float *x, float *y)
{
    for (size_t i = 0; i < n; i++)
        y[i] = function(x[i]);
}

void exp_f32(size_t n, const float *x, float *y) { map(expf, n, x, y); }
void log_f32(size_t n, const float *x, float *y) { map(logf, n, x, y); }
void sin_f32(size_t n, const float *x, float *y) { map(sinf, n, x, y); }
void tanh_f32(size_t n, const float *x, float *y) { map(tanhf, n, x, y); }
void erf_f32(size_t n, const float *x, float *y) { map(erff, n, x, y); }
void sqrt_f32(size_t n, const float *x, float *y) { map(sqrtf, n, x, y); }
