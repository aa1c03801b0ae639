//! Snapshots of the shader text. `INSTA_UPDATE=always` rewrites them.

use kernwise::{Float, kernel};

const KNEE: f32 = 1.5;

#[kernel]
fn axpy(y: &mut f32, x: f32, a: f32) {
    *y += a * x;
}

#[kernel]
#[derive(Clone, Copy)]
struct Loss {
    value: f32,
    slope: f32,
}

#[kernel]
fn huber(target: f32, found: f32) -> Loss {
    let mut error = found;
    axpy(&mut error, target, -1.0);
    if error.abs() <= KNEE {
        return Loss { value: 0.5 * error * error, slope: error };
    }
    Loss { value: KNEE * (error.abs() - 0.5 * KNEE), slope: KNEE.copysign(error) }
}

#[kernel]
fn collatz(mut n: u32) -> u32 {
    for steps in 0..1000 {
        n = match n {
            0 | 1 => return steps,
            even if even % 2 == 0 => even / 2,
            odd => 3 * odd + 1,
        };
    }
    u32::MAX
}

#[kernel]
fn scale<F: Float>(x: &mut F, by: [F; 2]) {
    *x = *x * by[0] + by[1];
}

macro_rules! snapshots {
    ($($kernel:ident)*) => {
        #[test]
        fn both_targets() {
            $(insta::assert_snapshot!(stringify!($kernel), format!("// WGSL\n\n{}// CUDA\n\n{}", $kernel::wgsl(), $kernel::cuda()), stringify!($kernel));)*
        }

        #[test]
        fn wgsl_stands_alone() {
            $(assert_valid(&$kernel::wgsl());)*
        }
    };
}

snapshots!(axpy huber collatz scale);

fn assert_valid(wgsl: &str) {
    let module = naga::front::wgsl::parse_str(wgsl).unwrap();
    let mut validator = naga::valid::Validator::new(Default::default(), Default::default());
    validator.validate(&module).unwrap();
}
