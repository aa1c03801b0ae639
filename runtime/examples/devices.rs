//! Lists the devices on this machine, and says why a back end has none.

use kernwise::{Device, Result};

fn main() -> Result<()> {
    println!("{}", Device::open("cpu")?);
    for family in ["cuda", "wgpu"] {
        match Device::open(family) {
            Err(why) => println!("{family}: none ({why})"),
            Ok(_) => {
                let all =
                    (0..).map_while(|number| Device::open(&format!("{family}:{number}")).ok());
                all.for_each(|device| println!("{device}"));
            }
        }
    }
    println!("\nDevice::best() is {}", Device::best()?.name());
    Ok(())
}
