#version 450
// Widens float16 to float32 with the device's own instruction, two values to a word.
layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer X { uint x[]; };
layout(binding = 1) writeonly buffer Y { vec2 y[]; };

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i < x.length()) y[i] = unpackHalf2x16(x[i]);
}
