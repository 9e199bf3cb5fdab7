#include <stddef.h>
#include <stdint.h>

/* c = a w. a is m by k, with k even. Byte [p][j] of `packed` holds w[2p][j] in its low half, w[2p+1][j] in its high. */
void gemm_u4(size_t m, size_t k, size_t n, const float *a, const uint8_t *packed, float *c);
