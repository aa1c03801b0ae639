// The loop around a kernel over one element.

const KW_ROUND = KW_THREADS * KW_WIDTH * KW_UNROLL;

var<workgroup> kw_thread_totals: array<kw_TotalWords, KW_THREADS>;

// Runs the kernel on `count` elements from `first`, and returns this thread's total.
fn kw_round(row: kw_Row, first: u32, count: u32, thread: u32, uniforms: kw_Uniforms) -> kw_Total {
    var total = kw_identity();
    let packed = count - count % KW_WIDTH;
    if KW_UNROLL > 1u && count == KW_ROUND {
        kw_run_turns(row, first + thread * KW_WIDTH, uniforms, &total);
    } else {
        for (var at = thread * KW_WIDTH; at < packed; at += KW_THREADS * KW_WIDTH) {
            kw_run_pack(row, first + at, kw_load_pack(row, first + at, uniforms), uniforms, &total);
        }
        // The last few elements share a word or a vector, so one thread takes them all.
        if KW_WIDTH > 1u && thread == 0u {
            for (var at = packed; at < count; at++) {
                kw_run_one(row, first + at, kw_load_one(row, first + at, uniforms), uniforms, &total);
            }
        }
    }
    return total;
}

// Combines the threads' totals in a fixed tree, and stores the result as total number `slot`.
fn kw_reduce(launch: kw_Launch, slot: u32, thread: u32, own: kw_Total) {
    var total = own;
    for (var live = KW_THREADS / 2u; live > 0u; live /= 2u) {
        if thread >= live && thread < 2u * live { kw_thread_totals[thread] = kw_to_words(total); }
        workgroupBarrier();
        if thread < live { total = kw_combine(total, kw_from_words(kw_thread_totals[thread + live])); }
    }
    if thread == 0u {
        var words = kw_to_words(total);
        for (var word = 0u; word < KW_TOTAL_WORDS; word++) {
            kw_store_value(launch.totals, slot * KW_TOTAL_WORDS + word, words[word]);
        }
    }
}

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
    let chunk = workgroup - kw_table[KW_FIRST_START + found];
    let row = kw_row(KW_FIRST_START + launch.rows + found * KW_ROW_WORDS);
    let uniforms = kw_uniforms(launch, row.tensor);

    let start = chunk * launch.rounds * KW_ROUND;
    let end = min(row.len, start + launch.rounds * KW_ROUND);
    var total = kw_identity();
    for (var first = start; first < end; first += KW_ROUND) {
        total = kw_combine(total, kw_round(row, first, min(end - first, KW_ROUND), thread, uniforms));
    }
    if KW_REDUCES { kw_reduce(launch, row.first_total + chunk, thread, total); }
    kw_check_loops(launch);
}
