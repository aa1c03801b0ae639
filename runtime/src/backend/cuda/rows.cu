// The loop around a kernel over one row.

extern "C" __global__ void __launch_bounds__(KW_THREADS, KW_LEAST_BLOCKS) KW_NAME(const kw_Launch launch) {
    unsigned chunk;
    kw_Slices slices = {};
    slices.row = kw_find_chunk(launch, chunk);
    constexpr unsigned GROUPS = KW_THREADS / KW_GROUP;
    // Chunks are short, so a group takes several for one search of the table.
    const unsigned rounds = KW_IN_CHUNKS ? launch.rounds : 1;
    kw_Offset group = kw_Offset(chunk) * (GROUPS * rounds) + threadIdx.x / KW_GROUP;
    if (KW_GROUP < KW_THREADS && group >= slices.row.len) return;
    const kw_Uniforms uniforms = kw_uniforms(launch, slices.row.tensor);
    slices.lane = threadIdx.x % KW_GROUP;
    slices.is_live = slices.is_first = true;
    if (!KW_HAS_SUMS) {
        for (unsigned done = 1;; done++, group += GROUPS) {
            kw_Slices fresh = slices;
            kw_run_row(&fresh, group, uniforms);
            if (done == rounds || slices.row.len - group <= GROUPS) return;
        }
    }

    kw_begin_group(&slices, group, uniforms);
    const kw_Offset first = group / uniforms.parts * uniforms.span;
    for (kw_Offset next = group % uniforms.parts; next < uniforms.span; next += uniforms.parts) {
        // Few groups fit on the GPU at once, so each must keep memory busy while it computes.
        if (uniforms.span - next > uniforms.parts) kw_prefetch_row(&slices, first + next + uniforms.parts, uniforms);
        kw_run_row(&slices, first + next, uniforms);
        slices.is_first = false;
    }
    kw_end_group(&slices);
}
