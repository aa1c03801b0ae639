//! Processes that share the first GPU.

use kernwise::cudarc::nccl::{Comm, Id};
use kernwise::{Device, Result};
use kernwise_kernels::collective::{Collective, Nccl};
use kernwise_kernels::optim::{Optimizer, Param, Sgd};
use kernwise_tests::{assert_close, capture, child, on_device, output_of};

fn take_part(rank: usize, ranks: usize, id: Id) -> Result<()> {
    let device = Device::open("cuda")?;
    device.cuda_stream()?.context().bind_to_thread().unwrap();
    let comm = Comm::from_rank(device.cuda_stream()?.clone(), rank, ranks, id).unwrap();
    let nccl = Nccl::new(&comm)?;
    assert_eq!(*nccl.device(), device);
    crate::scenario::run(&nccl)?;

    // Only work that never waits can be captured.
    let (mut w, g) = (device.zeros::<f32>(1)?, device.upload(&[3.0_f32])?);
    let mut optimizer = Optimizer::new(Sgd { lr: 1.0, ..Sgd::default() }).skip_non_finite();
    let mut step = || optimizer.step_sharded([Param::new("w", &mut w, &g)], &nccl);
    step()?;
    let (graph, step) = capture(device.cuda_stream()?, step);
    (0..2).for_each(|_| graph.launch().unwrap());
    assert_close(step?.report()?.grad_norm.unwrap(), 3.0 * (ranks as f64).sqrt(), 1e-6);
    assert_eq!(w.to_vec()?, [-9.0]);
    device.synchronize()
}

#[test]
#[ignore = "run by the other test here, in child processes"]
fn be_a_rank() -> Result<()> {
    let (rank, ranks, id): (usize, usize, Vec<_>) =
        serde_json::from_str(&std::env::var("PLACE").unwrap()).unwrap();
    take_part(rank, ranks, Id::uninit(id.try_into().unwrap()))
}

/// NCCL takes one rank for each GPU of a host. Ranks with host ids of their own talk over loopback.
#[test]
fn one_and_two_ranks() {
    on_device("cuda:0", |_| {
        for ranks in [1, 2] {
            let id = Id::new().unwrap();
            std::thread::scope(|scope| {
                for rank in 0..ranks {
                    let mut child = child(&["timeout", "100"], "nccl::be_a_rank");
                    child.env("PLACE", format!("[{rank}, {ranks}, {:?}]", id.internal()));
                    child.env("NCCL_HOSTID", format!("rank{rank}")).env("NCCL_SOCKET_IFNAME", "lo");
                    child.env("NCCL_IB_DISABLE", "1");
                    scope.spawn(move || output_of(&mut child));
                }
            });
        }
        Ok(())
    });
}
