#version 450
// Rounds float32 to the nearest float16, with ties to even, two values to a word.
// It uses integers, since Vulkan lets packHalf2x16 round towards zero, and flush subnormal numbers.
layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer X { vec2 x[]; };
layout(binding = 1) writeonly buffer Y { uint y[]; };

uint shifted_to_nearest(uint value, uint by) {
    return (value + (1u << (by - 1)) - 1 + (value >> by & 1u)) >> by;
}

uint to_half(float value) {
    uint bits = floatBitsToUint(value), sign = bits >> 16 & 0x8000u, size = bits & 0x7fffffffu, exponent = size >> 23;
    if (size > 0x7f800000u) return sign | 0x7e00u;                                        // NaN
    if (exponent >= 113) return sign | min(shifted_to_nearest(size - (112u << 23), 13), 0x7c00u); // normal, or infinite
    if (exponent < 102) return sign;                                                      // below half the least subnormal
    return sign | shifted_to_nearest(size & 0x7fffffu | 0x800000u, 126 - exponent);
}

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i < y.length()) y[i] = to_half(x[i].x) | to_half(x[i].y) << 16;
}
