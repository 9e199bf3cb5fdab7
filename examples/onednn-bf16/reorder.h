#include <stdint.h>

/* Converts n floats to bfloat16 with oneDNN's reorder primitive, and returns its status. */
int reorder_f32_to_bf16(int64_t n, const float *x, uint16_t *y);
