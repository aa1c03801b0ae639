// The loop around a kernel over one element.

constexpr unsigned KW_ROUND = KW_THREADS * KW_WIDTH * KW_UNROLL;

// Runs the kernel on `count` elements from `first`, and returns this thread's total.
KW_INLINE kw_Total kw_round(kw_Row row, kw_Size first, unsigned count, kw_Uniforms uniforms) {
    bool aligned = true;
    const unsigned pack_bytes[] = KW_PACK_BYTES;
#pragma unroll
    for (int list = 0; list < KW_LISTS; list++) {
        aligned &= KW_WIDTH == 1 || row.address[list] % pack_bytes[list] == 0;
    }
    const unsigned packed = aligned ? count - count % KW_WIDTH : 0;

    kw_Total total = kw_identity();
    kw_pack packs[KW_UNROLL];
#pragma unroll
    for (int turn = 0; turn < KW_UNROLL; turn++) {
        const unsigned at = (turn * KW_THREADS + threadIdx.x) * KW_WIDTH;
        if (at < packed) packs[turn] = kw_load_pack(row, first + at, uniforms);
    }
#pragma unroll
    for (int turn = 0; turn < KW_UNROLL; turn++) {
        const unsigned at = (turn * KW_THREADS + threadIdx.x) * KW_WIDTH;
        if (at < packed) kw_run_pack(row, first + at, packs[turn], uniforms, &total);
    }
#pragma unroll 1
    for (unsigned at = packed + threadIdx.x; at < count; at += KW_THREADS) {
        kw_run_one(row, first + at, kw_load_one(row, first + at, uniforms), uniforms, &total);
    }
    return total;
}

// Gives the first lane the total of the first `lanes`.
KW_INLINE kw_Total kw_warp_total(kw_Total total, unsigned lanes) {
#pragma unroll
    for (unsigned distance = lanes / 2; distance > 0; distance /= 2) {
        kw_TotalWords other = kw_to_words(total);
#pragma unroll
        for (int word = 0; word < KW_TOTAL_WORDS; word++) {
            other[word] = __shfl_down_sync(KW_ALL_LANES, other[word], distance);
        }
        total = kw_combine(total, kw_from_words(other));
    }
    return total;
}

// Gives the first thread the total of all. Synchronise before calling it again.
KW_INLINE kw_Total kw_block_total(kw_Total total) {
    constexpr unsigned WARPS = KW_THREADS / KW_WARP;
    __shared__ kw_TotalWords warp_totals[WARPS];
    total = kw_warp_total(total, KW_WARP);
    if (threadIdx.x % KW_WARP == 0) warp_totals[threadIdx.x / KW_WARP] = kw_to_words(total);
    __syncthreads();
    if (threadIdx.x >= KW_WARP) return total;
    return kw_warp_total(kw_from_words(warp_totals[threadIdx.x % WARPS]), WARPS);
}

// This thread's share of the totals that other blocks wrote, read past the first-level cache.
KW_INLINE kw_Total kw_gather(const unsigned* totals, kw_Size count) {
    kw_Total total = kw_identity();
    for (kw_Size run = threadIdx.x; run < count; run += KW_THREADS * KW_LONGEST_RUN) {
        const kw_Size end = min(count, run + KW_THREADS * KW_LONGEST_RUN);
        kw_Total part = kw_identity();
#pragma unroll 8
        for (kw_Size at = run; at < end; at += KW_THREADS) {
            kw_TotalWords words;
#pragma unroll
            for (int word = 0; word < KW_TOTAL_WORDS; word++) {
                words[word] = __ldcg(totals + at * KW_TOTAL_WORDS + word);
            }
            part = kw_combine(part, kw_from_words(words));
        }
        total = kw_combine(total, part);
    }
    return total;
}

// Stores a chunk's total. The last block to do so combines them all, in their fixed order.
KW_INLINE void kw_reduce(kw_Launch launch, kw_Row row, unsigned chunk, kw_Total total) {
    const bool each = launch.all_chunks == 0;
    const kw_Size chunk_len = launch.rounds * KW_ROUND;
    const kw_Size result = each ? row.tensor : 0;
    const kw_Size count = each ? (row.len + chunk_len - 1) / chunk_len : launch.all_chunks;

    total = kw_block_total(total);
    if (count > 1) {
        bool is_last = false;
        if (threadIdx.x == 0) {
            reinterpret_cast<kw_TotalWords*>(launch.chunk_totals)[row.first_total + chunk] = kw_to_words(total);
            __threadfence();
            is_last = atomicInc(launch.counters + result, count - 1) == count - 1;
        }
        if (!__syncthreads_or(is_last)) return;
        __threadfence();
        const kw_Size first = each ? row.first_total : 0;
        total = kw_block_total(kw_gather(launch.chunk_totals + first * KW_TOTAL_WORDS, count));
    }
    if (threadIdx.x == 0) launch.results[result] = kw_to_words(total);
}

extern "C" __global__ void __launch_bounds__(KW_THREADS) KW_NAME(const kw_Launch launch) {
    unsigned chunk;
    const kw_Row row = kw_find_chunk(launch, chunk);
    const kw_Uniforms uniforms = kw_uniforms(launch, row.tensor);

    const unsigned rounds = KW_REDUCES ? launch.rounds : 1;
    kw_Size first = kw_Size(chunk) * rounds * KW_ROUND;
    kw_Total total = kw_identity();
    for (unsigned round = 0; round < rounds && first < row.len; round++, first += KW_ROUND) {
        total = kw_combine(total, kw_round(row, first, min(row.len - first, kw_Size(KW_ROUND)), uniforms));
    }
    if (KW_REDUCES) kw_reduce(launch, row, chunk, total);
}
