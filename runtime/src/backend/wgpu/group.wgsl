// What the threads of a row's group do together. Every barrier is the whole workgroup's.

var<workgroup> kw_exchange: array<u32, KW_THREADS * KW_EXCHANGE_WORDS>;
var<workgroup> kw_vote: atomic<u32>;
var<workgroup> kw_verdict: u32;

fn kw_barrier(slices: ptr<function, kw_Slices>) {
    if KW_GROUP > 1u { storageBarrier(); }
}

fn kw_elect(slices: ptr<function, kw_Slices>) -> bool {
    kw_barrier(slices);
    return (*slices).lane == 0u;
}

fn kw_is_live(slices: ptr<function, kw_Slices>) -> bool { return (*slices).is_live; }

// The result is uniform, so a loop with barriers may depend on it.
fn kw_any(slices: ptr<function, kw_Slices>, own: bool) -> bool {
    if own { atomicStore(&kw_vote, 1u); }
    workgroupBarrier();
    if (*slices).thread == 0u { kw_verdict = atomicExchange(&kw_vote, 0u); }
    return workgroupUniformLoad(&kw_verdict) != 0u;
}

