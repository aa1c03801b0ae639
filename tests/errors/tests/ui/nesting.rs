#![allow(double_negations)]

use kernwise::kernel;

macro_rules! doubled {
    ([] $($x:tt)*) => {
        #[kernel]
        fn long(x: f32) -> f32 {
            $($x)* x
        }
    };
    ([$_:tt $($rest:tt)*] $($x:tt)*) => { doubled!([$($rest)*] $($x)* $($x)*); };
}

// 1,024 minus signs.
doubled!([1 2 3 4 5 6 7 8 9 10] -);

macro_rules! chained {
    ($($n:literal)*) => {
        #[kernel]
        fn deep() -> u32 {
            $(if $n > 1 { 0 } else if false { 1 } else if true { 2 } else)* { 3 }
        }
    };
}

chained!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20);

fn main() {}
