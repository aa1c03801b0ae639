//! A kernel that returns its argument, with which another kernel's stored results are combined.

use std::collections::BTreeMap;
use std::sync::Mutex;

use super::{Access, Column, Def, Entry, ParamDef, Source};
use crate::base::lock;

impl Entry {
    /// The identity on this kernel's results. It is made once and kept, as const data would be.
    pub(crate) fn identity(self) -> Self {
        static DEFS: Mutex<BTreeMap<usize, &'static Def>> = Mutex::new(BTreeMap::new());

        let address = std::ptr::from_ref(self.def).addr();
        let def =
            *lock(&DEFS).entry(address).or_insert_with(|| Box::leak(Box::new(identity(self.def))));
        Self { def, tile: copy, adding_tile: None, has_lanes: true, ..self }
    }
}

fn identity(of: &'static Def) -> Def {
    let (layout, body) = (of.result, "{ return results; }\n");
    let wgsl = format!("fn $self$(results: {0}) -> {0} {body}", layout.wgsl);
    let cuda = format!("__device__ __forceinline__ {0} $self$({0} results) {body}", layout.cuda);
    Def {
        params: vec![ParamDef { name: "results", access: Access::Read, layout }].leak(),
        wgsl: Source { text: wgsl.leak(), ..of.wgsl },
        cuda: Source { text: cuda.leak(), ..of.cuda },
        callees: &[],
        rows: None,
        ..*of
    }
}

fn copy(_: usize, columns: &mut [Column<'_>]) {
    if let [results, out] = columns {
        out.writable(results.all().len()).copy_from_slice(results.all());
    }
}
