#include "linalg.h"

#include <stdlib.h>

#include "cpu.h"
#include "float_bits.h"
#include "paths.h"

struct path {
    const char *name;
    dot_loop *dot;
    row_loop *row;
};

static _Thread_local const char *last_path = "none";

const char *linalg_path(void) { return last_path; }

static struct path best_path(void)
{
#if defined(__x86_64__)
    if (cpu_has_avx2_fma())
        return (struct path){"avx2", dot_avx2, row_avx2};
#elif defined(__aarch64__)
    return cpu_has_sve() ? (struct path){"sve", dot_sve, row_sve} : (struct path){"neon", dot_neon, row_neon};
#elif defined(__s390x__)
    if (cpu_has_vxe())
        return (struct path){"vx", dot_vx, row_vx};
#elif defined(HAS_RVV_LOOPS)
    if (cpu_has_rvv())
        return (struct path){"rvv", dot_rvv, row_rvv};
#endif
    return (struct path){"scalar", dot_scalar, row_scalar};
}

static struct path take_path(void)
{
    const struct path path = best_path();
    last_path = path.name;
    return path;
}

float dot_scalar(size_t n, const float *x, const float *y)
{
    float sum = 0;
    for (size_t i = 0; i < n; i++)
        sum += x[i] * y[i];
    return sum;
}

void row_scalar(size_t k, size_t n, const float *a, const float *b, size_t stride, float *c)
{
    for (size_t j = 0; j < n; j++) {
        float sum = 0;
        for (size_t p = 0; p < k; p++)
            sum += a[p] * b[p * stride + j];
        c[j] = sum;
    }
}

float dot(size_t n, const float *x, const float *y) { return take_path().dot(n, x, y); }

void matmul_f32(size_t m, size_t k, size_t n, const float *a, const float *b, float *c)
{
    row_loop *const row = take_path().row;
    for (size_t i = 0; i < m; i++)
        row(k, n, a + i * k, b, n, c + i * n);
}

void pack_weights_f32(size_t k, size_t n, const float *b, float *packed)
{
    for (size_t first = 0; first < n; first += PANEL)
        for (size_t p = 0; p < k; p++)
            for (size_t j = first; j < first + PANEL; j++)
                *packed++ = j < n ? b[p * n + j] : 0;
}

void matmul_f32_prepacked(size_t m, size_t k, size_t n, const float *a, const float *packed, float *c)
{
    row_loop *const row = take_path().row;
    for (size_t first = 0; first < n; first += PANEL) {
        const size_t width = n - first < PANEL ? n - first : PANEL;
        for (size_t i = 0; i < m; i++) {
            /* The padding lets even the last panel run in whole vectors. */
            float sums[PANEL];
            row(k, PANEL, a + i * k, packed + first * k, PANEL, sums);
            memcpy(c + i * n + first, sums, width * sizeof *sums);
        }
    }
}

#if defined(__aarch64__)
static size_t divide_up(size_t count, size_t by) { return (count + by - 1) / by; }

/* Rounds x[line * line_stride + p * depth_stride] into tiles, which start as zeros. */
static void fill_tiles(size_t lines, size_t k, const float *x, size_t line_stride, size_t depth_stride, uint16_t *tiles)
{
    const size_t strip = divide_up(k, TILE_DEPTH) * TILE;
    for (size_t line = 0; line < lines; line++) {
        uint16_t *const start = tiles + line / TILE_LINES * strip + line % TILE_LINES * TILE_DEPTH;
        for (size_t p = 0; p < k; p++)
            start[p / TILE_DEPTH * TILE + p % TILE_DEPTH] =
                bf16_from_bits(load_bits(&x[line * line_stride + p * depth_stride]));
    }
}

static int matmul_bfmmla(size_t m, size_t k, size_t n, const float *a, const float *b, float *c)
{
    const size_t tiles = divide_up(k, TILE_DEPTH), strip = tiles * TILE;
    const size_t a_size = divide_up(m, TILE_LINES) * strip, b_size = divide_up(n, TILE_LINES) * strip;
    uint16_t *const a_tiles = calloc(a_size + b_size + 1, sizeof *a_tiles); /* + 1, as calloc(0) may give NULL. */
    if (!a_tiles)
        return -1;
    uint16_t *const b_tiles = a_tiles + a_size;
    fill_tiles(m, k, a, k, 1, a_tiles);
    fill_tiles(n, k, b, 1, n, b_tiles);

    last_path = "bfmmla";
    for (size_t i = 0; i < m; i += TILE_LINES)
        for (size_t j = 0; j < n; j += TILE_LINES) {
            float block[TILE_LINES][TILE_LINES];
            block_bfmmla(tiles, a_tiles + i / TILE_LINES * strip, b_tiles + j / TILE_LINES * strip, block);
            for (size_t row = 0; row < TILE_LINES && i + row < m; row++)
                for (size_t column = 0; column < TILE_LINES && j + column < n; column++)
                    c[(i + row) * n + j + column] = block[row][column];
        }
    free(a_tiles);
    return 0;
}
#endif

static void round_to_bf16(size_t n, const float *x, float *y)
{
    for (size_t i = 0; i < n; i++)
        store_bits(&y[i], bf16_to_bits(bf16_from_bits(load_bits(&x[i]))));
}

int matmul_bf16(size_t m, size_t k, size_t n, const float *a, const float *b, float *c)
{
#if defined(__aarch64__)
    if (cpu_has_bf16())
        return matmul_bfmmla(m, k, n, a, b, c);
#endif
    float *const rounded = calloc(m * k + k * n + 1, sizeof *rounded); /* + 1, as calloc(0) may give NULL. */
    if (!rounded)
        return -1;
    round_to_bf16(m * k, a, rounded);
    round_to_bf16(k * n, b, rounded + m * k);
    matmul_f32(m, k, n, rounded, rounded + m * k, c);
    free(rounded);
    return 0;
}
