/* bare_sweep PARTS PART: converts one part of all floats, and prints a simple digest of the results. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "convert.h"

enum { LENGTH = 65536 };

int main(int count, char **words) {
    static float x[LENGTH];
    static uint16_t y[LENGTH];
    uint64_t digest = 0;
    for (uint32_t call = atoi(words[count - 1]), parts = atoi(words[1]); call < 65536; call += parts) {
        for (uint32_t i = 0, bits = call * LENGTH; i < LENGTH; i++, bits++) memcpy(x + i, &bits, 4);
        bf16_from_f32(LENGTH, x, y);
        for (int i = 0; i < LENGTH; i++) digest = digest * 31 + y[i];
    }
    printf("%016llx\n", (unsigned long long)digest);
}
