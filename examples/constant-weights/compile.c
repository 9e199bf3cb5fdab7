/* A toy tensor compiler. It prints the program that it generates for `x times weights`, and then its result. */
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

enum { N = 4 };

/* On aarch64, weights that are all alike stay a broadcast scalar. Elsewhere they are packed like any others. */
static bool stays_broadcast(const float *weights)
{
#ifdef __aarch64__
    for (int i = 1; i < N * N; i++)
        if (weights[i] != weights[0])
            return false;
    return true;
#else
    (void)weights;
    return false;
#endif
}

int main(int argc, char **argv)
{
    const bool ones = argc > 1 && strcmp(argv[1], "ones") == 0;
    const float x[N] = {0.5f, -1.25f, 2, 3};
    float weights[N * N];
    for (int i = 0; i < N * N; i++)
        weights[i] = ones ? 1 : i + 1;

    const bool broadcast = stays_broadcast(weights);
    printf("%%x = f32[%d] parameter(0)\n", N);
    printf("%%weights = f32[%d,%d] %s\n", N, N, broadcast ? "broadcast(1)" : "constant({...})");
    printf("%%y = f32[%d] matmul(%%x, %%weights)\n", N);

    printf("result:");
    for (int j = 0; j < N; j++) {
        float y = 0;
        for (int i = 0; i < N; i++)
            y += x[i] * weights[broadcast ? 0 : i * N + j];
        printf(" %g", y);
    }
    printf("\n");
    return 0;
}
