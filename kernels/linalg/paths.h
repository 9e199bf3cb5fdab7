/* The inner loops, one set for each instruction set. */
#ifndef LINALG_PATHS_H
#define LINALG_PATHS_H

#include <stddef.h>
#include <stdint.h>

typedef float dot_loop(size_t n, const float *x, const float *y);

/* One row of a product: c[j] is the sum of a[p] * b[p * stride + j] over p < k, for each j < n. */
typedef void row_loop(size_t k, size_t n, const float *a, const float *b, size_t stride, float *c);

dot_loop dot_scalar, dot_avx2, dot_neon, dot_rvv, dot_sve, dot_vx;
row_loop row_scalar, row_avx2, row_neon, row_rvv, row_sve, row_vx;

/* Whether dot_rvv and row_rvv exist. GCC has had the intrinsics for them since version 13. */
#if defined(__riscv) && (__GNUC__ >= 13 || __clang_major__ >= 16)
#define HAS_RVV_LOOPS
#endif

/* BFMMLA's operand is a tile of two lines (rows of a, or columns of b) by four steps of k. */
enum { TILE_LINES = 2, TILE_DEPTH = 4, TILE = TILE_LINES * TILE_DEPTH };

/* Computes a 2 x 2 block of a product from `tiles` tiles of each operand. */
void block_bfmmla(size_t tiles, const uint16_t *a, const uint16_t *b, float c[TILE_LINES][TILE_LINES]);

#endif
