#include "reduce.h"

#include <math.h>

enum { LEAF = 8 };

float sum(size_t n, const float *x)
{
    if (n > LEAF)
        return sum(n / 2, x) + sum(n - n / 2, x + n / 2);
    float total = 0;
    for (size_t i = 0; i < n; i++)
        total += x[i];
    return total;
}

void softmax(size_t m, size_t n, const float *x, float *y)
{
    for (size_t row = 0; row < m; row++, x += n, y += n) {
        /* After subtracting the largest element, no exponential overflows and their sum is at least 1. */
        float largest = -INFINITY;
        for (size_t i = 0; i < n; i++)
            largest = x[i] > largest ? x[i] : largest;
        for (size_t i = 0; i < n; i++)
            y[i] = expf(x[i] - largest);
        const float total = sum(n, y);
        for (size_t i = 0; i < n; i++)
            y[i] /= total;
    }
}

void layer_norm(size_t m, size_t n, const float *x, const float *gain, const float *bias, float epsilon, float *y)
{
    for (size_t row = 0; row < m; row++, x += n, y += n) {
        /* Two passes, because mean(x^2) - mean(x)^2 cancels when the mean is large. y holds the squares. */
        const float mean = sum(n, x) / (float)n;
        for (size_t i = 0; i < n; i++)
            y[i] = (x[i] - mean) * (x[i] - mean);
        const float deviation = sqrtf(sum(n, y) / (float)n + epsilon);
        for (size_t i = 0; i < n; i++)
            y[i] = (x[i] - mean) / deviation * gain[i] + bias[i];
    }
}
