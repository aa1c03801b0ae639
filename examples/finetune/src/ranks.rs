//! Training on several ranks, each of which takes its own batches and updates its own variables.

use anyhow::Result;
use candle_core::Tensor;
use kernwise::candle::{borrow, borrow_mut};
use kernwise::{Buffer, Device};
use kernwise_kernels::collective::Collective;
use kernwise_kernels::math::cast;

#[derive(Clone, Copy)]
pub struct Ranks<'a>(pub &'a dyn Collective);

impl Ranks<'_> {
    pub fn count(self) -> usize {
        self.0.ranks()
    }

    /// This rank's number.
    pub fn own(self) -> usize {
        self.0.rank()
    }

    pub fn is_first(self) -> bool {
        self.own() == 0
    }

    /// Whether this rank has the optimizer's state for the variable of this number.
    pub fn owns(self, variable: usize) -> bool {
        variable % self.count() == self.own()
    }

    /// Replaces a tensor with its sum over the ranks.
    pub fn all_reduce(self, tensor: &Tensor) -> Result<()> {
        self.sum(tensor, true)
    }

    /// Gives all ranks the owner's values of the variable of this number.
    pub fn broadcast_from_owner(self, tensor: &Tensor, variable: usize) -> Result<()> {
        self.sum(tensor, self.owns(variable))
    }

    fn sum(self, tensor: &Tensor, includes_own: bool) -> Result<()> {
        if self.count() > 1 {
            let mut sum: Buffer<f32> = match includes_own {
                true => cast::map::<f32, _>(borrow(tensor)?)?,
                false => self.0.device().zeros(tensor.elem_count())?,
            };
            self.0.all_reduce(&mut sum)?;
            cast::map_into::<f32>(borrow_mut(tensor)?, &sum)?;
        }
        Ok(())
    }

    pub fn barrier(self) -> Result<()> {
        Ok(self.0.all_reduce(&mut self.0.device().zeros(1)?)?)
    }
}

/// Runs `train` as one of the ranks that `mpirun` has started.
#[cfg(feature = "mpi")]
pub fn join(device: &Device, train: impl FnOnce(Ranks) -> Result<()>) -> Result<()> {
    use anyhow::Context;
    use kernwise_kernels::collective::Mpi;
    use kernwise_kernels::collective::mpi::traits::Communicator;
    use kernwise_kernels::collective::mpi::{Threading, initialize_with_threading};

    let (universe, _) =
        initialize_with_threading(Threading::Funneled).context("cannot start MPI")?;
    let world = universe.world();
    train(Ranks(&Mpi::new(&world, device))).inspect_err(|error| {
        // The other ranks would wait for this one for ever.
        if world.size() > 1 {
            eprintln!("error: {error:#}");
            world.abort(1);
        }
    })
}

/// Runs `train` as the only rank.
#[cfg(not(feature = "mpi"))]
pub fn join(device: &Device, train: impl FnOnce(Ranks) -> Result<()>) -> Result<()> {
    struct Alone<'a>(&'a Device);

    impl Collective for Alone<'_> {
        fn device(&self) -> &Device {
            self.0
        }

        fn rank(&self) -> usize {
            0
        }

        fn ranks(&self) -> usize {
            1
        }

        fn all_reduce(&self, _: &mut Buffer<f32>) -> kernwise::Result<()> {
            Ok(())
        }
    }

    train(Ranks(&Alone(device)))
}
