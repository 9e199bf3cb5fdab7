#include <stddef.h>
#include <stdint.h>

/* c = round(scale * a b), clamped to int8. a is m by k, with k at most 64, and b is k by n. */
void qmatmul(size_t m, size_t k, size_t n, const float *a, const int8_t *b, float scale, int8_t *c);
