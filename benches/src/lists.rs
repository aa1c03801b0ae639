//! Norms, clipping, scaling and clamping of a workload's gradients.

use kernwise::{BoundListMut, Buffer, Index};
use kernwise_kernels::{Norm, clamp, clip_grad_norm, grad_norm, scale};

use crate::Result;
use crate::data::{Element, GRADS, Workload, check, check_tensor, noise, sample};
use crate::timing::{Bench, Case};

type Call<S> = fn(&mut [Buffer<S>]) -> kernwise::Result<()>;
type BoundCall = fn(&mut BoundListMut<f32>) -> kernwise::Result<()>;

pub fn time<S: Element>(bench: &mut Bench, workload: &Workload) -> Result<()> {
    let (mut grads, norm) = (workload.tensors::<S>(bench.device, GRADS)?, workload.grad_norm);
    let case = |job, passes: usize| {
        let bytes = passes * size_of::<S>() * workload.elements();
        Case { workload: &workload.name, dtype: S::NAME, job, bytes }
    };
    if bench.wants("norm") {
        check("norm", grad_norm(&grads, Norm::L2)?.read()?, norm, 1e-6 * norm)?;
        bench.time(case("norm", 1), false, || grad_norm(&grads, Norm::L2).map(drop))?;
    }

    // Each with its passes over memory, and the factor and limit that it applies.
    let jobs: [(_, _, Call<S>, _, _); 3] = [
        ("clip", 3, |grads| clip_grad_norm(grads, 2000.0, Norm::L2).map(drop), 2000.0 / norm, 4.0),
        ("scale", 2, |grads| scale(grads, -1.0), -1.0, 4.0),
        ("clamp", 2, |grads| clamp(grads, -3.0, 3.0), 1.0, 3.0),
    ];
    for (job, passes, call, factor, limit) in jobs {
        if bench.wants(job) {
            noise::map_into(&mut grads, Index, GRADS)?;
            call(&mut grads)?;
            for tensor in sample(&grads) {
                check_tensor::<S>(job, tensor.view(), |_, g| {
                    f64::clamp(g * factor, -limit, limit)
                })?;
            }
            bench.time(case(job, passes), false, || call(&mut grads))?;
        }
    }

    let mut grads = BoundListMut::from_iter(grads.iter_mut().map(Into::into));
    let jobs: [(_, _, BoundCall); 3] = [
        ("norm", 1, |grads| grad_norm(grads, Norm::L2).map(drop)),
        ("scale", 2, |grads| scale(grads, -1.0)),
        ("clamp", 2, |grads| clamp(grads, -3.0, 3.0)),
    ];
    for (job, passes, call) in jobs {
        if bench.wants(job) && bench.wants_bound(workload) {
            bench.time_bound(case(job, passes), false, || call(&mut grads))?;
        }
    }
    Ok(())
}
