/* One case as a program of its own, which is how a CTest test would run it. */
#include <stdlib.h>

#include "kernels/scale.h"

int main(int count, char **words) {
    float x[16], y[16];
    int wrong = 0;
    for (int i = 0; i < 16; i++) x[i] = (float)(atoi(words[count - 1]) + i);
    scale(16, 2.5f, x, y);
    for (int i = 0; i < 16; i++) wrong |= y[i] != 2.5f * x[i];
    return wrong;
}
