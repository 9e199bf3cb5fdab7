#version 450
// Sums each row of a matrix, with one workgroup for each row.
#extension GL_GOOGLE_include_directive : require
#include "subgroup_sum.glsl"

layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) writeonly buffer Sums { float sums[]; };
layout(push_constant) uniform Sizes { uint n; };

void main() {
    uint row = gl_WorkGroupID.x;
    float part = 0;
    for (uint i = gl_LocalInvocationIndex; i < n; i += INVOCATIONS) part += x[row * n + i];
    float total = workgroup_sum(part);
    if (gl_LocalInvocationIndex == 0) sums[row] = total;
}
