//! Puts a new tensor in candle's graph of operations, with any number of parents.
//!
//! A custom operation takes at most three. More hang from it through *links*: operations whose
//! one-element results carry nothing, and which hand on the gradients that it has left for them.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::thread::{self, ThreadId};

#[cfg(feature = "candle-cuda")]
use candle_core::CudaStorage;
use candle_core::backend::BackendDevice;
use candle_core::cpu_backend::CpuDevice;
use candle_core::{
    CpuStorage, CustomOp1, CustomOp2, CustomOp3, DType, Device, Layout, Result, Shape, Tensor,
};

use crate::base::lock;

/// Each parent's gradient, given the result's.
pub type Gradients = Arc<dyn Fn(&Tensor) -> crate::base::Result<Vec<Tensor>> + Send + Sync>;

/// A tensor that the caller writes in full before anyone reads it.
fn blank(shape: &Shape, dtype: DType, device: &Device) -> Result<Tensor> {
    if device.is_cpu() {
        return Tensor::zeros(shape, dtype, device);
    }
    // SAFETY: it is a GPU's memory, and any bits are a number.
    #[allow(unsafe_code, reason = "clearing it would be a pass over memory")]
    unsafe {
        Tensor::empty(shape, dtype, device)
    }
}

/// A [`blank`] tensor that candle takes for a function of `parents`.
pub fn attach(
    name: &'static str,
    (shape, dtype, device): (Shape, DType, Device),
    parents: Vec<Tensor>,
    gradients: Gradients,
) -> Result<Tensor> {
    if parents.is_empty() {
        return blank(&shape, dtype, &device);
    }
    let pending = Arc::<Mutex<_>>::default();
    let node = |parents: Vec<(Option<usize>, Tensor)>, shape, gradients| {
        let (places, parents): (_, Vec<_>) = parents.into_iter().unzip();
        let node = Node { name, shape, dtype, places, gradients, pending: pending.clone() };
        match &parents[1..] {
            [] => parents[0].apply_op1(node),
            [second] => parents[0].apply_op2(second, node),
            [second, third, ..] => parents[0].apply_op3(second, third, node),
        }
    };
    let mut parents = Vec::from_iter((0..).map(Some).zip(parents));
    while parents.len() > 3 {
        let link = node(parents.split_off(parents.len() - 3), Shape::from(()), None)?;
        parents.push((None, link));
    }
    node(parents, shape, Some(gradients))
}

struct Node {
    name: &'static str,
    shape: Shape,
    dtype: DType,
    /// Each parent's place among the gradients, unless it is a link.
    places: Vec<Option<usize>>,
    /// `None` for a link, which only hands on what is `pending`.
    gradients: Option<Gradients>,
    /// The gradients that links have yet to hand on, by thread, since several may go backward at once.
    pending: Arc<Mutex<HashMap<(ThreadId, usize), Tensor>>>,
}

impl Node {
    fn backward<const N: usize>(
        &self,
        parents: [&Tensor; N],
        upstream: &Tensor,
    ) -> Result<[Option<Tensor>; N]> {
        let thread = thread::current().id();
        if let Some(gradients) = &self.gradients {
            let gradients = gradients(upstream)?.into_iter().enumerate();
            lock(&self.pending)
                .extend(gradients.map(|(place, gradient)| ((thread, place), gradient)));
        }
        let mut gradients = [const { None }; N];
        for ((gradient, place), parent) in gradients.iter_mut().zip(&self.places).zip(parents) {
            *gradient = match place {
                Some(place) => lock(&self.pending).remove(&(thread, *place)),
                None => Some(parent.zeros_like()?),
            };
        }
        Ok(gradients)
    }
}

macro_rules! operations {
    ($($operation:ident($first:ident $(, $other:ident)*) -> $gradients:ty = $convert:expr;)*) => {$(
        impl $operation for Node {
            fn name(&self) -> &'static str {
                self.name
            }

            #[allow(unused_variables)]
            fn cpu_fwd(&self, _: &CpuStorage, _: &Layout $(, $other: &CpuStorage, _: &Layout)*) -> Result<(CpuStorage, Shape)> {
                Ok((CpuDevice.zeros_impl(&self.shape, self.dtype)?, self.shape.clone()))
            }

            #[cfg(feature = "candle-cuda")]
            #[allow(unused_variables, unsafe_code)]
            fn cuda_fwd(&self, first: &CudaStorage, _: &Layout $(, $other: &CudaStorage, _: &Layout)*) -> Result<(CudaStorage, Shape)> {
                // SAFETY: as in `blank`.
                Ok((unsafe { first.device.alloc_uninit(&self.shape, self.dtype) }?, self.shape.clone()))
            }

            fn bwd(&self, $first: &Tensor, $($other: &Tensor,)* _: &Tensor, upstream: &Tensor) -> Result<$gradients> {
                self.backward([$first $(, $other)*], upstream).map($convert)
            }
        }
    )*};
}

operations! {
    CustomOp1(a) -> Option<Tensor> = |[only]| only;
    CustomOp2(a, b) -> (Option<Tensor>, Option<Tensor>) = Into::into;
    CustomOp3(a, b, c) -> (Option<Tensor>, Option<Tensor>, Option<Tensor>) = Into::into;
}
