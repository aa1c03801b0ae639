// The program that `main.rs` builds around a batch of kernels. It prints each one that is wrong.

fn main() -> kernwise::Result<()> {
    let mut comparison = compare::Comparison::new(&kernwise::Device::open("cpu")?)?;
    for case in generated::CASES {
        if let Some(difference) = comparison.difference(case, 0.0)? {
            println!("{}: {difference}", case.name);
        }
    }
    Ok(())
}
