#version 450
// Measures what a shader really gets. probing.py reads the results.
#extension GL_KHR_shader_subgroup_basic : require
#ifdef CAN_ADD
#extension GL_KHR_shader_subgroup_arithmetic : require
#endif

layout(local_size_x = 128) in; // every device allows this many, and none has a wider subgroup
layout(binding = 0) buffer Results { uint results[]; };
layout(push_constant) uniform Arguments { uint one, turns, last; };

shared uint subgroups;

void main() {
    if (gl_LocalInvocationIndex == 0) subgroups = 0;
    barrier();
    if (subgroupElect()) atomicAdd(subgroups, 1);
    barrier();
#ifdef CAN_ADD
    uint lanes = subgroupAdd(gl_LocalInvocationIndex < 128 * one ? one : 0);
#else
    uint lanes = 128 / subgroups;
#endif
    if (gl_LocalInvocationIndex != 0) return;
    results[0] = gl_SubgroupSize;
    results[1] = lanes;
    uint done = 0;
    while (done < turns) done += one;
    results[last] = done;
}
