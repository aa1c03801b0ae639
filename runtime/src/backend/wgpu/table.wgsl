// How a workgroup finds its chunk, and reports loops that were cut short.

const KW_FIRST_START = KW_FIRST_ARGUMENT + KW_ARGUMENT_WORDS;

// The last row that starts at or before `workgroup`. Each step of the search waits for a load.
fn kw_find_row(launch: kw_Launch, workgroup: u32) -> u32 {
    if launch.row_workgroups != 0u { return workgroup / launch.row_workgroups; }
    var low = 0u;
    for (var count = launch.rows; count > 1u; count -= count / 2u) {
        low += select(0u, count / 2u, kw_table[KW_FIRST_START + low + count / 2u] <= workgroup);
    }
    return low;
}

// Sets the flag if the driver has cut loops short. After that, every loop ends in its first turn.
fn kw_check_loops(launch: kw_Launch) {
    if KW_LIMITS_LOOPS {
        var turns = 0u;
        while turns <= launch.rounds { turns++; }
        if turns <= launch.rounds { kw_store_value(launch.limit_flag, 0u, 1u); }
    }
}

