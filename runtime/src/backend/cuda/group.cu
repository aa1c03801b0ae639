// What the threads of a row's group do together. A group is part of a warp, or else a whole block.

__shared__ unsigned kw_exchange[KW_THREADS / KW_WARP][KW_EXCHANGE_WORDS];

// The group's lanes in this thread's warp. Other groups there may have gone another way.
KW_INLINE unsigned kw_lanes() {
    if (KW_GROUP >= KW_WARP) return KW_ALL_LANES;
    return ((1u << KW_GROUP % KW_WARP) - 1) << (threadIdx.x % KW_WARP / KW_GROUP * KW_GROUP);
}

KW_INLINE void kw_prefetch(kw_Size address) { asm volatile("prefetch.global.L2 [%0];" ::"l"(address)); }

KW_INLINE void kw_barrier(kw_Slices*) {
    if (KW_GROUP > KW_WARP) __syncthreads();
    else if (KW_GROUP > 1) __syncwarp(kw_lanes());
}

KW_INLINE bool kw_elect(kw_Slices* slices) {
    kw_barrier(slices);
    return slices->lane == 0;
}

// A group that has no row has returned, and no barrier reaches beyond a group.
KW_INLINE bool kw_is_live(kw_Slices*) { return true; }
KW_INLINE bool kw_any(kw_Slices*, bool own) { return own; }

template <int N> KW_INLINE void kw_shuffle_down(kw_Words<N>& words, unsigned distance) {
#pragma unroll
    for (int at = 0; at < N; at++) words[at] = __shfl_down_sync(kw_lanes(), words[at], distance, min(KW_GROUP, KW_WARP));
}

template <int N> KW_INLINE void kw_shuffle_first(kw_Words<N>& words) {
#pragma unroll
    for (int at = 0; at < N; at++) words[at] = __shfl_sync(kw_lanes(), words[at], 0, min(KW_GROUP, KW_WARP));
}

// Gives this thread the words of the first lane of one of the block's warps.
template <int N> KW_INLINE void kw_from_warp(kw_Words<N>& words, unsigned warp) {
    __syncthreads();
#pragma unroll
    for (int at = 0; at < N; at++) {
        if (threadIdx.x % KW_WARP == 0) kw_exchange[threadIdx.x / KW_WARP][at] = words[at];
    }
    __syncthreads();
#pragma unroll
    for (int at = 0; at < N; at++) words[at] = kw_exchange[warp][at];
}

