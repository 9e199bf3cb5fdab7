/* Stands in for libstdc++'s hash of strings and bytes, whose values depend on the word size and the byte order.
 * This is FNV-1a with 32 bits. unspecified.py puts a line in front of this file that defines REPLACEMENT. */
#include <stddef.h>
#include <stdint.h>

__attribute__((weak, visibility("hidden"))) size_t REPLACEMENT(const unsigned char *bytes, size_t size, size_t seed) {
    uint32_t hash = 2166136261u;
    for (size_t i = 0; i < size; i++) hash = (hash ^ bytes[i]) * 16777619u;
    return hash;
}
