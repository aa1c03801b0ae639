//! Each MPI rank fits its own shard of the weights, with one norm and one decision for all.
//! Build it with `--features mpi`, and start it with `mpirun -n 3`.

use kernwise::{Device, kernel};
use kernwise_kernels::collective::mpi::{self, Threading, traits::Communicator};
use kernwise_kernels::collective::{Collective, Mpi};
use kernwise_kernels::optim::{AdamW, Optimizer, Param};

#[kernel]
fn gradient(weight: f32, target: f32) -> f32 {
    weight - target
}

fn main() {
    // kernwise starts threads of its own, though only this one calls MPI.
    let (universe, threading) =
        mpi::initialize_with_threading(Threading::Funneled).expect("MPI starts only once");
    assert!(threading >= Threading::Funneled, "this MPI library allows no other threads");
    let world = universe.world();
    if let Err(error) = Device::best().and_then(|device| train(&Mpi::new(&world, &device))) {
        eprintln!("{error}");
        world.abort(1);
    }
}

fn train(group: &dyn Collective) -> kernwise::Result<()> {
    let device = group.device();
    let (mut shard, mut grads) = (device.zeros::<f32>(1000)?, device.zeros::<f32>(1000)?);
    let mut optimizer = Optimizer::new(AdamW { lr: 0.1, ..AdamW::default() }).clip_norm(1.0);
    for number in 0..=100 {
        gradient::map_into(&mut grads, &shard, 1.0 + group.rank() as f32)?;
        let step = optimizer.step_sharded([Param::new("w", &mut shard, &grads)], group)?;
        if group.rank() == 0 && number % 20 == 0 {
            println!("step {number}: the global norm is {:?}", step.report()?.grad_norm);
        }
    }
    Ok(())
}
