//! What a rule's kernel is told of the tensor and the step.

use kernwise::{PerTensor, Result, Tensors, TensorsMut, kernel};

use super::Rule;
use super::fuse::{LayerSquares, Pass};
use super::param::Stored;
use super::ticket::Ticket;
use crate::{invalid, require};

/// What a rule's kernel knows of the tensor and the step.
#[kernel]
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Context {
    /// The tensor's own step count `t`, which is 1 at its first step.
    pub step: u32,
    /// `1 / (1 − βᵗ)` for each of the rule's [betas](Rule::betas).
    pub debias: [f32; 2],
    /// For a kernel with a result, the L2 norm of the tensor's weights before this step. Infinite
    /// weights are left out.
    pub weight_norm: f32,
    /// For a kernel with a result, the L2 norm of its results over the tensor.
    pub result_norm: f32,
    /// The relative precision that moments are stored with: the `EPSILON` of f32 or of bf16.
    pub moment_epsilon: f32,
    /// `√debias[1]`, which spares each weight a square root.
    pub(super) root_debias: f32,
    /// A bit for each moment that is used for the first time.
    pub(super) first_uses: u32,
    /// The tensor's learning rate under LAMB and LARS. It is infinite if it is not known or is not
    /// a normal f32, so that the step overflows and is taken again with care.
    pub(super) rate: f32,
    /// That rate as three factors, which between them can reach beyond f32's range.
    pub(super) rate_factors: [f32; 3],
    /// Whether f32 cannot derive the rate from the norms above, so that `rate_factors` is used.
    pub(super) has_rate: bool,
}

impl Default for Context {
    fn default() -> Self {
        Self { debias: [0.0; 2], ..context(0, 0, [0.0; 2], 0.0) }
    }
}

/// Whether this is the tensor's first step to [use](Rule::uses) a moment, which is numbered from 0
/// in the kernel's order. That is later than step 1 if, say, momentum is turned on during a run.
#[kernel]
pub fn is_first_use(context: Context, moment: u32) -> bool {
    context.first_uses.unbounded_shr(moment) & 1 == 1
}

impl Context {
    /// The context of step number `step`, to launch a rule's kernel on f32 moments of your own.
    ///
    /// ```
    /// use kernwise::{Device, Unused};
    /// use kernwise_kernels::optim::{AdamW, Context, Rule, adam};
    ///
    /// let device = Device::best()?;
    /// let (mut w, g) = (device.zeros::<f32>(2)?, device.upload(&[3.0_f32, -4.0])?);
    /// let (mut m, mut v) = (device.zeros::<f32>(2)?, device.zeros::<f32>(2)?);
    ///
    /// let rule = AdamW::default();
    /// let (settings, context) = (rule.settings()?, Context::new(&rule, 1)?);
    /// adam::update::launch(&mut w, &g, &mut m, &mut v, Unused, settings, context)?;
    /// assert!((w.to_vec()?[1] - 1e-3).abs() < 1e-9);
    /// # Ok::<(), kernwise::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If `step` is 0, the rule's betas are out of range, or it needs [`Self::with_norms`].
    pub fn new<R: Rule>(rule: &R, step: u32) -> Result<Self> {
        require(R::UPDATE.measure.is_none(), || {
            format!("{} needs each tensor's norms; use `Context::with_norms`", R::NAME)
        })?;
        Self::without_norms(rule, step)
    }

    /// Like [`new`](Self::new), for a layer-wise rule such as LAMB. It takes the tensors that the
    /// kernel will get, changes none of them, and gives each its context on the device.
    ///
    /// Where a trust ratio of LAMB or LARS is beyond f32's range, the context holds the tensor's
    /// whole learning rate, from this `rule`. So launch with the same settings.
    pub fn with_norms<R: Rule>(
        rule: &R,
        step: u32,
        mut weights: impl TensorsMut<f32>,
        grads: impl Tensors<f32>,
        moments: impl IntoIterator<Item = impl TensorsMut<f32>>,
    ) -> Result<PerTensor<Self>> {
        #[kernel]
        fn unpack(ticket: Ticket) -> Context {
            // The caller may edit the norms, or launch with other settings.
            Context { rate: f32::INFINITY, ..ticket.context }
        }

        let (context, weights) = (Self::without_norms(rule, step)?, weights.views_mut());
        let first =
            weights.first().ok_or_else(|| invalid("there are no weights to take norms of"))?;
        let (device, len) = (first.device().clone(), weights.len());
        let mut contexts = device.per_tensor(&vec![context; len])?;
        let Some(measure) = R::UPDATE.measure else { return Ok(contexts) };

        let mut moments: Vec<_> = moments.into_iter().collect();
        let (mut given, names) = (moments.iter_mut().map(TensorsMut::views_mut), R::UPDATE.moments);
        let used = names.iter().filter(|name| rule.uses(name)).count();
        require(given.len() == used, || {
            format!("{} uses {used} moments with these settings, not {}", R::NAME, given.len())
        })?;
        let ticket = Ticket { context, factor: 1.0, ..Ticket::default() };
        let pass = Pass {
            weights,
            low: None,
            kept: Some(grads.views()),
            zeroed: None,
            moments: names.iter().map(|name| rule.uses(name).then(|| given.next())?).collect(),
            tickets: &mut device.per_tensor(&vec![ticket; len])?,
            settings: &device.per_tensor(&vec![rule.settings()?; len])?,
            stored: Stored::F32,
        };
        let mut squares = device.per_tensor(&vec![LayerSquares::default(); len])?;
        measure(&pass, &mut squares)?;
        (R::UPDATE.note_norms)(pass.tickets, &squares, pass.settings)?;
        unpack::map_into(&mut contexts, &*pass.tickets)?;
        Ok(contexts)
    }

    fn without_norms(rule: &impl Rule, step: u32) -> Result<Self> {
        require(step > 0, || "cannot take step 0; count steps from 1".into())?;
        Ok(context(step, if step == 1 { u32::MAX } else { 0 }, shares(rule)?, f32::EPSILON))
    }
}

/// For a context from the caller, who may have edited `debias`.
#[kernel]
pub(super) fn with_root_debias(context: Context) -> Context {
    Context { root_debias: context.debias[1].sqrt(), ..context }
}

/// `1 − β` for each of the rule's betas. In f32 the subtraction would lose most digits.
pub(super) fn shares<R: Rule>(rule: &R) -> Result<[f32; 2]> {
    let betas = rule.betas();
    require([betas.0, betas.1].iter().all(|beta| (0.0..1.0).contains(beta)), || {
        format!("{}'s `betas` are {betas:?}; each must be at least 0 and below 1", R::NAME)
    })?;
    Ok([betas.0, betas.1].map(|beta| (1.0 - beta) as f32))
}

#[kernel]
pub(super) fn context(
    step: u32,
    first_uses: u32,
    shares: [f32; 2],
    moment_epsilon: f32,
) -> Context {
    let debias = [1.0 / total_share(shares[0], step), 1.0 / total_share(shares[1], step)];
    Context {
        step,
        debias,
        weight_norm: 0.0,
        result_norm: 0.0,
        moment_epsilon,
        root_debias: debias[1].sqrt(),
        first_uses,
        rate: f32::INFINITY,
        rate_factors: [0.0; 3],
        has_rate: false,
    }
}

/// `1 − βᵗ` from `1 − β`, by squaring. Nothing cancels, and as it needs no maths function, the CPU
/// and CUDA get the same bits.
#[kernel]
fn total_share(mut share: f32, mut steps: u32) -> f32 {
    let mut total = 0.0;
    while steps > 0 {
        if steps & 1 == 1 {
            total += share * (1.0 - total);
        }
        share *= 2.0 - share;
        steps >>= 1;
    }
    total
}

#[cfg(test)]
mod tests {
    use super::total_share;

    #[test]
    fn bias_corrections_keep_their_digits() {
        for beta in [0.0, 0.5, 0.9, 0.999, 0.99999, 1.0 - 1e-12_f64] {
            for steps in (1..5000).chain([100_000, 1 << 30, u32::MAX]) {
                let exact = -(f64::from(steps) * beta.ln()).exp_m1();
                let found = f64::from(total_share((1.0 - beta) as f32, steps));
                assert!((found / exact - 1.0).abs() < 5e-7, "{found} for {beta}^{steps}");
            }
        }
    }
}
