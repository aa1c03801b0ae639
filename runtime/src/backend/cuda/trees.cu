// The loop around a reduction along axes that combines its lanes in trees.
//
// A tree's threads are in one warp. Each has KW_UNROLL packs of lanes, which lie KW_STEP apart.

constexpr unsigned KW_STEP = KW_TREE / KW_UNROLL;
constexpr unsigned KW_GROUP = KW_STEP / KW_WIDTH;

KW_INLINE kw_sums_pack kw_from_above(kw_sums_pack sums, unsigned distance) {
    const unsigned group = KW_ALL_LANES >> (KW_WARP - KW_GROUP) << (threadIdx.x % KW_WARP / KW_GROUP * KW_GROUP);
    unsigned words[(sizeof sums + 3) / 4] = {};
    memcpy(words, &sums, sizeof sums);
#pragma unroll
    for (unsigned& word : words) word = __shfl_down_sync(group, word, distance, KW_GROUP);
    memcpy(&sums, words, sizeof sums);
    return sums;
}

extern "C" __global__ void __launch_bounds__(KW_THREADS) KW_NAME(const kw_Launch launch) {
    const kw_Row row = launch.only;
    const kw_Uniforms uniforms = kw_uniforms(launch, 0);
    const kw_Offset tree = kw_Offset(blockIdx.x) * (KW_THREADS / KW_GROUP) + threadIdx.x / KW_GROUP;
    if (tree >= row.len / KW_TREE) return;
    const kw_Offset lane = tree * KW_TREE + threadIdx.x % KW_GROUP * KW_WIDTH;
    const kw_Offset outer = lane / uniforms.width, end = (outer + 1) * uniforms.span;

    kw_sums_pack sums[KW_UNROLL];
#pragma unroll
    for (kw_sums_pack& each : sums) each = kw_identity_pack();
    for (kw_Offset next = outer * uniforms.span + lane % uniforms.width; next < end; next += KW_TURNS * uniforms.width) {
        const auto position = [&](unsigned at) { return next + at / KW_UNROLL * uniforms.width + at % KW_UNROLL * KW_STEP; };
        kw_turn_pack packs[KW_TURNS * KW_UNROLL];
#pragma unroll
        for (unsigned at = 0; at < KW_TURNS * KW_UNROLL; at++) {
            if (position(at) < end) packs[at] = kw_load_turn_pack(row, position(at), uniforms);
        }
#pragma unroll
        for (unsigned at = 0; at < KW_TURNS * KW_UNROLL; at++) {
            if (position(at) < end) kw_run_turn_pack(row, position(at), packs[at], uniforms, &sums[at % KW_UNROLL]);
        }
    }

    // The halvings go across a thread's packs, then across threads, and last within a pack.
#pragma unroll
    for (unsigned half = KW_UNROLL / 2; half > 0; half /= 2) {
#pragma unroll
        for (unsigned at = 0; at < half; at++) sums[at] = kw_combine_packs(sums[at], sums[at + half]);
    }
#pragma unroll
    for (unsigned half = KW_GROUP / 2; half > 0; half /= 2) sums[0] = kw_combine_packs(sums[0], kw_from_above(sums[0], half));
    if (threadIdx.x % KW_GROUP == 0) kw_store_tree(row, tree, sums[0], uniforms);
}
