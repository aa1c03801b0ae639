//! One mistake gives one error, on the tokens at fault. `TRYBUILD=overwrite` updates the texts.

#[test]
fn mistakes_in_kernels() {
    trybuild::TestCases::new().compile_fail("tests/ui/*.rs");
}
