#include "quant.h"

#include <numeric>

void dequantise(std::size_t n, const weight *w, float scale, float *y)
{
    for (std::size_t i = 0; i < n; i++)
        y[i] = scale * w[i];
}

std::int32_t total(std::size_t n, const weight *w) { return std::accumulate(w, w + n, std::int32_t{0}); }
