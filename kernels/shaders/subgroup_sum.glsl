// The sum of a value over a workgroup, at any subgroup width. Only invocation 0 gets it.
#extension GL_KHR_shader_subgroup_arithmetic : require

const uint INVOCATIONS = 64;
layout(local_size_x = INVOCATIONS) in;

shared float of_subgroup[INVOCATIONS]; // enough even for subgroups of one lane

float workgroup_sum(float value) {
    float own = subgroupAdd(value);
    if (subgroupElect()) of_subgroup[gl_SubgroupID] = own;
    barrier();
    float total = 0;
    if (gl_LocalInvocationIndex == 0)
        for (uint i = 0; i < gl_NumSubgroups; i++) total += of_subgroup[i];
    return total;
}
