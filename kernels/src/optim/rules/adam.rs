//! Adam (Kingma and Ba, 2015) and AdamW (Loshchilov and Hutter, 2019).

use kernwise::{Result, kernel};

use super::common::{Decay, betas, decay_term, decoupled, direction, non_negative, with_decay};
use super::overflow::{SquareDecay, average_square, root};
use crate::optim::context::{Context, with_root_debias};
use crate::optim::fuse::fuse;
use crate::optim::rule::Rule;
use crate::optim::update::Update;

/// What [`update`] takes, made by [`Rule::settings`].
#[kernel]
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Settings {
    lr: f32,
    beta1: Decay,
    beta2: SquareDecay,
    eps: f32,
    /// Adam's weight decay, which is added to the gradient.
    l2: f32,
    /// AdamW's weight decay, times `lr`.
    shrink: f32,
    amsgrad: bool,
    sign: f32,
}

/// One weight's step, for both rules. `peak` may be [`Unused`](kernwise::Unused) without `amsgrad`.
#[kernel]
pub fn update(
    w: &mut f32,
    grad: f32,
    m: &mut f32,
    v: &mut f32,
    peak: &mut f32,
    s: Settings,
    context: Context,
) {
    step(w, grad, m, v, peak, s, with_root_debias(context));
}

#[kernel]
fn step(w: &mut f32, g: f32, m: &mut f32, v: &mut f32, peak: &mut f32, s: Settings, cx: Context) {
    let g = average_square(v, m, with_decay(g, s.sign, *w, s.l2), g, s.beta2);
    *m = s.beta1.average(*m, g);
    let mut square = *v;
    if s.amsgrad {
        *peak = peak.max(*v);
        square = *peak;
    }
    let ratio = *m / root(square).mul_add(cx.root_debias, s.eps);
    *w -= (s.lr * cx.debias[0]).mul_add(ratio, decay_term(*w, s.shrink));
}

const UPDATE: Update<Settings> =
    fuse!(step(exp_avg: Signed, exp_avg_sq: Square, max_exp_avg_sq: Square; Settings));

macro_rules! rule {
    (
        $(#[$docs:meta])* $name:ident, weight_decay: $default:literal, decoupled: $decoupled:literal
        $(, $(#[$flag_docs:meta])* $flag:ident)?
    ) => {
        $(#[$docs])*
        ///
        /// It may gain fields, so build it with `..Default::default()`.
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub struct $name {
            /// The learning rate. By default 1e-3.
            pub lr: f64,
            /// How much of each moment a step keeps, each in `0..1`. By default (0.9, 0.999).
            pub betas: (f64, f64),
            /// Added to the denominator. By default 1e-8.
            pub eps: f64,
            #[doc = concat!("The strength of the pull towards zero. By default ", $default, ".")]
            pub weight_decay: f64,
            /// Whether to divide by the largest second moment so far, which takes a third moment.
            pub amsgrad: bool,
            /// Whether to climb the gradient.
            pub maximize: bool,
            $($(#[$flag_docs])* pub $flag: bool,)?
        }

        impl Default for $name {
            fn default() -> Self {
                let (betas, weight_decay) = ((0.9, 0.999), $default);
                let (amsgrad, maximize) = (false, false);
                Self { lr: 1e-3, betas, eps: 1e-8, weight_decay, amsgrad, maximize, $($flag: false)? }
            }
        }

        impl Rule for $name {
            const NAME: &str = stringify!($name);
            const UPDATE: Update<Settings> = UPDATE;
            type Settings = Settings;

            fn settings(&self) -> Result<Settings> {
                let lr = non_negative::<Self>("lr", self.lr)?;
                let (l2, shrink) = match $decoupled $(|| self.$flag)? {
                    true => (0.0, decoupled::<Self>(self.lr, self.weight_decay)?),
                    false => (non_negative::<Self>("weight_decay", self.weight_decay)?, 0.0),
                };
                Ok(Settings {
                    lr,
                    beta1: betas(self)?[0],
                    beta2: SquareDecay::of_average(self.betas.1),
                    eps: non_negative::<Self>("eps", self.eps)?,
                    l2,
                    shrink,
                    amsgrad: self.amsgrad,
                    sign: direction(self.maximize),
                })
            }

            fn betas(&self) -> (f64, f64) {
                self.betas
            }

            fn uses(&self, moment: &str) -> bool {
                self.amsgrad || moment != "max_exp_avg_sq"
            }
        }
    };
}

rule! {
    /// Adam, with the defaults and arithmetic of PyTorch's. By default weight decay is added to the
    /// gradient.
    Adam, weight_decay: 0.0, decoupled: false,
    /// Whether weight decay shrinks the weight itself, which makes the steps those of [`AdamW`].
    decoupled_weight_decay
}

rule! {
    /// AdamW, with the defaults and arithmetic of PyTorch's. Weight decay shrinks the weight itself.
    AdamW, weight_decay: 0.01, decoupled: true
}
