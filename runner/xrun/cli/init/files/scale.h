#include <stddef.h>

/* y = a * x */
void scale(size_t n, float a, const float *x, float *y);
