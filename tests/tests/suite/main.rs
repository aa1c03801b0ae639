//! Every case runs on every back end that is present.

mod arguments;
mod bound;
mod control;
mod host;
mod items;
mod language;
mod launches;
mod library;
mod mistakes;
mod norms;
mod reductions;
mod sizes;
mod spelling;
mod storage;
mod threads;
mod types;

/// Checks that a kernel gives on every device just what the plain function gives, on the elements
/// of these arrays.
macro_rules! assert_as_in_rust {
    ($kernel:ident, $($input:ident = $values:expr),+) => {{
        $(let $input = $values.to_vec();)+
        let len = [$($input.len()),+][0];
        let expected: Vec<_> = (0..len).map(|at| $kernel($($input[at]),+)).collect();
        kernwise_tests::each_device(|device| {
            let found = $kernel::map($(&device.upload(&$input)?),+)?;
            kernwise_tests::assert_same(&found.to_vec()?, &expected);
            Ok(())
        });
    }};
}
use assert_as_in_rust;
