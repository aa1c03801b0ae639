// The loop around a kernel over one row.

extern "C" __global__ void __launch_bounds__(KW_THREADS, KW_LEAST_BLOCKS) KW_NAME(const kw_Launch launch) {
    unsigned chunk;
    kw_Slices slices = {};
    slices.row = kw_find_chunk(launch, chunk);
    const kw_Offset group = kw_Offset(chunk) * (KW_THREADS / KW_GROUP) + threadIdx.x / KW_GROUP;
    if (KW_GROUP < KW_THREADS && group >= slices.row.len) return;
    const kw_Uniforms uniforms = kw_uniforms(launch, slices.row.tensor);
    slices.lane = threadIdx.x % KW_GROUP;
    slices.is_live = slices.is_first = true;
    if (!KW_HAS_SUMS) return kw_run_row(&slices, group, uniforms);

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
