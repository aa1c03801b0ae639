// How a block finds its chunk.

constexpr unsigned KW_WARP = 32;
constexpr unsigned KW_ALL_LANES = 0xffffffffu;

// The last row that starts at or before this block. A warp tests 32 rows at each step.
KW_INLINE unsigned kw_find_row(const kw_Size* first_blocks, unsigned count) {
    unsigned low = 0;
    while (count > 1) {
        const unsigned step = (count + KW_WARP - 1) / KW_WARP;
        const unsigned probe = threadIdx.x % KW_WARP * step;
        const bool started = probe < count && __ldg(first_blocks + low + probe) <= blockIdx.x;
        const unsigned skipped = (__popc(__ballot_sync(KW_ALL_LANES, started)) - 1) * step;
        low += skipped;
        count = min(step, count - skipped);
    }
    return low;
}

// Returns the row of this block's tensor, and sets the number of its chunk in that tensor.
KW_INLINE kw_Row kw_find_chunk(const kw_Launch& launch, unsigned& chunk) {
    kw_Row row = launch.only;
    chunk = blockIdx.x;
    if (launch.rows > 1) {
        const unsigned found = kw_find_row(launch.table, launch.rows);
        const auto field = [&](unsigned column) { return __ldg(launch.table + column * launch.rows + found); };
        chunk -= field(0);
#pragma unroll
        for (int at = 0; at < sizeof(kw_Row) / sizeof(kw_Size); at++) reinterpret_cast<kw_Size*>(&row)[at] = field(1 + at);
    }
    return row;
}

