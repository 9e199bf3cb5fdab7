#include <stddef.h>
#include <stdint.h>

/* y = a x, for a of m rows and k columns. */
void matvec_f32(size_t m, size_t k, const float *a, const float *x, float *y);
void matvec_s8(size_t m, size_t k, const int8_t *a, const int8_t *x, int32_t *y);
