#pragma once

#include <cstddef>
#include <cstdint>

#ifdef QUANT_SIGNED_WEIGHTS
using weight = signed char;
#else
using weight = char; // The bug: plain char is unsigned on aarch64 and s390x.
#endif

// y = scale * w, for n weights from -128 to 127.
void dequantise(std::size_t n, const weight *w, float scale, float *y);

// The sum of n weights.
std::int32_t total(std::size_t n, const weight *w);
