// The loop around a kernel over one row. A group without a row goes through the first and stores nothing.

@compute @workgroup_size(KW_THREADS)
fn main(
    @builtin(workgroup_id) id: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
) {
    let launch = kw_launch(0u);
    let workgroup = id.y * grid.x + id.x;
    if workgroup >= launch.workgroups { return; }
    let found = kw_find_row(launch, workgroup);
    let group = (workgroup - kw_table[KW_FIRST_START + found]) * (KW_THREADS / KW_GROUP) + thread / KW_GROUP;
    var slices: kw_Slices;
    slices.row = kw_row(KW_FIRST_START + launch.rows + found * KW_ROW_WORDS);
    let uniforms = kw_uniforms(launch, slices.row.tensor);
    let is_live = KW_GROUP == KW_THREADS || group < slices.row.len;
    slices.thread = thread;
    slices.lane = thread % KW_GROUP;
    slices.is_live = is_live;
    slices.is_first = true;

    if KW_HAS_SUMS != 0u {
        kw_begin_group(&slices, group, uniforms);
        for (var done = 0u; done < launch.rounds; done++) {
            let next = group % uniforms.parts + done * uniforms.parts;
            slices.is_live = is_live && next < uniforms.span;
            kw_run_row(&slices, select(0u, group / uniforms.parts * uniforms.span + next, slices.is_live), uniforms);
            slices.is_first = false;
        }
        slices.is_live = is_live;
        kw_end_group(&slices);
    } else {
        kw_run_row(&slices, select(0u, group, is_live), uniforms);
    }
    kw_check_loops(launch);
}
