//! Kernels reach functions, structs and consts however Rust lets them be named.

use kernwise::kernel;
use kernwise_tests::library::{self, Affine, apply as renamed};
use kernwise_tests::{assert_same, each_device};

use crate::assert_as_in_rust;

const FLOATS: [f32; 3] = [-2.0, 0.5, 8.0];

mod first {
    #[kernwise::kernel]
    #[derive(Clone, Copy)]
    pub struct Config {
        pub size: f32,
    }

    #[kernwise::kernel]
    pub(super) fn helper(x: f32, config: Config) -> f32 {
        x * config.size
    }
}

mod second {
    use super::*;

    #[kernel]
    #[derive(Clone, Copy)]
    pub struct Config {
        pub size: i32,
    }

    #[kernel]
    pub fn helper(x: f32, config: Config) -> f32 {
        first::helper(x, first::Config { size: 2.0 }) + config.size as f32
    }
}

#[test]
fn across_crates_renames_and_facades() {
    #[kernel]
    fn outer(x: f32) -> f32 {
        let by = Affine { gain: 2.0, shift: -1, flip: x > 0.0 };
        renamed(x, by) + kernwise_tests::library::apply(library::OFFSET, by)
    }
    assert_as_in_rust!(outer, x = FLOATS);
}

#[test]
fn through_globs_with_private_fields() {
    use kernwise_tests::library::*;

    #[kernel]
    fn counted(x: u32) -> u32 {
        let mut counter = STARTED;
        advance(&mut counter);
        advance(&mut counter) * x
    }
    assert_as_in_rust!(counted, x = [1_u32, 2]);
}

#[test]
fn namesakes_stay_apart() {
    #[kernel]
    fn helper(x: f32) -> f32 {
        first::helper(x, first::Config { size: 4.0 })
            + second::helper(x, second::Config { size: 3 })
    }
    assert_as_in_rust!(helper, x = FLOATS);
    assert_eq!(helper::wgsl().matches("helper(x_0: f32").count(), 3, "each is defined once");
}

#[test]
fn twins_from_one_macro_keep_their_own_consts() {
    macro_rules! twin {
        ($module:ident, $gain:expr) => {
            pub mod $module {
                const GAIN: f32 = $gain;

                #[kernwise::kernel]
                pub fn amplify(x: f32) -> f32 {
                    x * GAIN
                }
            }
        };
    }
    twin!(soft, 2.0);
    twin!(loud, 16.0);

    #[kernel]
    fn both(x: f32) -> f32 {
        soft::amplify(x) + loud::amplify(x)
    }
    assert_as_in_rust!(both, x = FLOATS);
}

#[test]
fn consts_of_every_kind() {
    const WIDTH: usize = 12;
    const SHIFT: u8 = 2;
    const TABLE: [f32; 2] = [0.5, 4.0];
    const BY: Affine = Affine { gain: 0.5, shift: -3, flip: true };
    const ENABLED: bool = true;

    #[kernel]
    fn constants(x: f32) -> f32 {
        const LOCAL: i32 = -5;
        let scaled = x * (WIDTH - 4) as f32 + TABLE[1] + BY.gain;
        let bits = (LOCAL.abs() << SHIFT) as u32 + u32::BITS;
        let is_wide = WIDTH > 3;
        if ENABLED && is_wide {
            renamed(scaled, BY) + bits as f32 + std::f32::consts::PI.floor()
        } else {
            0.0
        }
    }
    assert_as_in_rust!(constants, x = FLOATS);
}

#[test]
fn a_kernel_named_like_a_standard_macro_leaves_it_alone() {
    #[kernel]
    fn line(x: f32) -> f32 {
        x + 1.0
    }
    assert_eq!(line!(), std::line!());
    each_device(|device| {
        assert_same(&line::map(&device.upload(&FLOATS)?)?.to_vec()?, &[-1.0_f32, 1.5, 9.0]);
        Ok(())
    });
}

#[test]
fn source_holds_the_users_names_and_all_callees() {
    for source in [renamed::wgsl(), renamed::cuda()] {
        for name in ["fn_apply(", "fn_helper(", "Affine", "gain", "HIDDEN"] {
            assert!(source.contains(name), "{name} is not in {source}");
        }
        assert!(!source.contains('$'), "{source}");
    }
}
