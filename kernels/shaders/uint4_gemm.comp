#version 450
// y = a @ w.T, with one workgroup for each output. A word holds eight weights, the first in its lowest four bits.
// A weight is (code - 8) * scale, and each row of w has one scale.
#extension GL_GOOGLE_include_directive : require
#include "subgroup_sum.glsl"

layout(binding = 0) readonly buffer A { float a[]; };
layout(binding = 1) readonly buffer W { uint w[]; };
layout(binding = 2) readonly buffer Scales { float scales[]; };
layout(binding = 3) writeonly buffer Y { float y[]; };
layout(push_constant) uniform Sizes { uint k; };

void main() {
    uint column = gl_WorkGroupID.x, row = gl_WorkGroupID.y, words = (k + 7) / 8;
    float part = 0;
    for (uint i = gl_LocalInvocationIndex; i < k; i += INVOCATIONS) {
        uint code = w[column * words + i / 8] >> (4 * (i % 8)) & 15u;
        part += a[row * k + i] * float(int(code) - 8);
    }
    float total = workgroup_sum(part);
    if (gl_LocalInvocationIndex == 0) y[row * gl_NumWorkGroups.x + column] = total * scales[column];
}
