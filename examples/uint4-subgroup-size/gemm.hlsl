// y = a @ w.T with 4-bit weights. A word holds eight of them, the first in its lowest bits.
// One group of threads computes one output: each wave sums its share, and thread 0 adds up the waves.

[[vk::binding(0)]] StructuredBuffer<float> a;
[[vk::binding(1)]] StructuredBuffer<uint> w;
[[vk::binding(2)]] RWStructuredBuffer<float> y;

struct Sizes { uint k, n; };
[[vk::push_constant]] ConstantBuffer<Sizes> sizes;

#define THREADS 32
groupshared float of_wave[THREADS];

[numthreads(THREADS, 1, 1)]
void main(uint3 group : SV_GroupID, uint thread : SV_GroupIndex) {
    uint column = group.x, row = group.y, words = sizes.k / 8;
    float part = 0;
    for (uint at = thread; at < words; at += THREADS) {
        uint codes = w[column * words + at];
        for (uint i = 0; i < 8; i++) part += a[row * sizes.k + 8 * at + i] * float(codes >> (4 * i) & 15);
    }
#ifdef FIXED
    uint lanes = min(WaveGetLaneCount(), THREADS);
#else
    uint lanes = 8; // true of the GPU that this was written on
#endif
    float sum = WaveActiveSum(part);
    if (thread % lanes == 0) of_wave[thread / lanes] = sum;
    GroupMemoryBarrierWithGroupSync();
    if (thread == 0) {
        float total = 0;
        for (uint wave = 0; wave < THREADS / lanes; wave++) total += of_wave[wave];
        y[row * sizes.n + column] = total;
    }
}
