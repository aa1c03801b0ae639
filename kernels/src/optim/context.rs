//! What a rule's kernel is told of the tensor and the step.

use kernwise::kernel;

/// What a rule's kernel knows of the tensor and the step.
#[kernel]
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Context {
    /// The tensor's own step count `t`, which is 1 at its first step.
    pub step: u32,
    /// `1 / (1 − βᵗ)` for each of the rule's [betas](super::Rule::betas).
    pub debias: [f32; 2],
    /// For a kernel with a result, the L2 norm of the tensor's weights before this step. Infinite
    /// weights are left out.
    pub weight_norm: f32,
    /// For a kernel with a result, the L2 norm of its results over the tensor.
    pub result_norm: f32,
    /// The relative precision that moments are stored with: the `EPSILON` of f32 or of bf16, or 1/16.
    pub moment_epsilon: f32,
    /// The number of weights in the tensor.
    pub len: usize,
    /// The number of axes in its [shape](super::Param::shaped), which is 1 if it was given none.
    pub rank: usize,
    /// The length of each axis, followed by ones. Any axes after the fourth are merged into that.
    pub shape: [usize; 4],
    /// For a kernel that returns an array, the sum of each of its elements over the tensor.
    pub sums: [f32; 4],
    /// Those sums, added over all the tensors that the rule updates in this step.
    pub totals: [f32; 4],
    /// The numbers that the rule [keeps for the tensor](super::fuse), as its last step left them.
    pub scalars: [f32; 4],
    /// `√debias[1]`, which spares each weight a square root.
    pub(super) root_debias: f32,
    /// A bit for each moment that is used for the first time.
    pub(super) first_uses: u32,
    /// The tensor's learning rate under LAMB and LARS. It is infinite if it is unknown or not a
    /// normal f32, so that the rule's fast path overflows and its slow path runs.
    pub(super) rate: f32,
    /// The learning rate as three factors, whose product may lie beyond f32's range.
    pub(super) rate_factors: [f32; 3],
    /// Whether f32 cannot derive the rate from the norms above, so that `rate_factors` is used.
    pub(super) has_rate: bool,
}

impl Default for Context {
    fn default() -> Self {
        Self { debias: [0.0; 2], ..context(0, 0, [0.0; 2], 0.0) }
    }
}

/// Whether this is the tensor's first step to [use](super::Rule::uses) a moment, which is numbered from 0
/// in the kernel's order. That is later than step 1 if, say, momentum is turned on during a run.
#[kernel]
pub fn is_first_use(context: Context, moment: u32) -> bool {
    context.first_uses.unbounded_shr(moment) & 1 == 1
}

/// Derives `root_debias` again, since a caller who launches a bare kernel may have edited `debias`.
#[kernel]
pub(super) fn with_root_debias(context: Context) -> Context {
    Context { root_debias: context.debias[1].sqrt(), ..context }
}

/// The context of step number `step`. The array holds `1 − β` for each beta.
#[kernel]
pub(super) fn context(
    step: u32,
    first_uses: u32,
    [first, second]: [f32; 2],
    moment_epsilon: f32,
) -> Context {
    let debias = [1.0 / one_minus_power(first, step), 1.0 / one_minus_power(second, step)];
    Context {
        step,
        debias,
        weight_norm: 0.0,
        result_norm: 0.0,
        moment_epsilon,
        len: 0,
        rank: 0,
        shape: [0; 4],
        sums: [0.0; 4],
        totals: [0.0; 4],
        scalars: [0.0; 4],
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
fn one_minus_power(mut share: f32, mut steps: u32) -> f32 {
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
    use super::one_minus_power;

    #[test]
    fn bias_corrections_keep_their_digits() {
        for beta in [0.0, 0.5, 0.9, 0.999, 0.99999, 1.0 - 1e-12_f64] {
            for steps in (1..5000).chain([100_000, 1 << 30, u32::MAX]) {
                let exact = -(f64::from(steps) * beta.ln()).exp_m1();
                let found = f64::from(one_minus_power((1.0 - beta) as f32, steps));
                assert!((found / exact - 1.0).abs() < 5e-7, "{found} for {beta}^{steps}");
            }
        }
    }
}
