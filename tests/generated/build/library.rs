//! The names of the methods that the compiler defines in the kernel language.

pub type Definitions = &'static [&'static str];

macro_rules! definitions {
    ($(fn $name:ident $params:tt $body:tt)*) => { &[$(stringify!($name)),*] };
}

#[path = "../../../macros/src/front/library/iterators.rs"]
mod iterators;
#[path = "../../../macros/src/front/library/numbers.rs"]
mod numbers;
#[path = "../../../macros/src/front/library/options.rs"]
mod options;
#[path = "../../../macros/src/front/library/slices.rs"]
mod slices;

/// The adapters that the compiler lowers itself.
const INTRINSIC_ADAPTERS: Definitions = &["by_ref", "cloned", "copied"];

/// Each kind of receiver, and its methods.
pub const METHODS: [(&str, &[Definitions]); 8] = [
    ("integers", &[numbers::INTEGERS]),
    ("floats", &[numbers::FLOATS]),
    ("`bool`", &[numbers::BOOLS]),
    ("`Ordering`", &[numbers::ORDERINGS]),
    ("`Option`", &[options::OPTIONS]),
    ("arrays and slices", &[slices::ARRAYS, slices::SLICES]),
    (
        "iterators: adapters",
        &[iterators::COUNTED_ADAPTERS, iterators::ADAPTERS, INTRINSIC_ADAPTERS],
    ),
    ("iterators: consumers", &[iterators::CONSUMERS]),
];
