//! Three processes, started by Open MPI's `mpirun`.

use kernwise::Device;
use kernwise_kernels::collective::{Mpi, mpi};
use kernwise_tests::{child, each_real_device, output_of};

#[test]
#[ignore = "run by the other test here, in child processes"]
fn be_a_rank() {
    let (universe, _) = mpi::initialize_with_threading(mpi::Threading::Funneled).unwrap();
    crate::scenario::run(&Mpi::new(&universe.world(), &Device::best().unwrap())).unwrap();
}

#[test]
fn three_ranks() {
    let mpirun =
        "mpirun --allow-run-as-root --oversubscribe --timeout 120 --mca btl self,vader -n 3";
    each_real_device(|device| {
        let mut ranks = child(&Vec::from_iter(mpirun.split(' ')), "mpi::be_a_rank");
        let printed = output_of(ranks.env("KERNWISE_DEVICE", device.name()));
        assert_eq!(printed.matches("1 passed").count(), 3);
        Ok(())
    });
}
