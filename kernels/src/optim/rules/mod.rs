//! The built-in rules.
//!
//! A step on 16-bit state is bound by its instruction count, so sums of products use `mul_add`.

pub mod adafactor;
pub mod adagrad;
pub mod adam;
mod common;
pub mod lamb;
pub mod lars;
pub mod lion;
pub mod muon;
mod overflow;
pub mod rmsprop;
pub mod schedule_free;
pub mod sgd;
mod trust;

use super::rule::LearningRate;

macro_rules! learning_rates {
    ($($rule:ty)*) => {$(
        impl LearningRate for $rule {
            fn learning_rate(&self) -> f64 {
                self.lr
            }

            fn set_learning_rate(&mut self, lr: f64) {
                self.lr = lr;
            }
        }
    )*};
}

learning_rates!(adagrad::Adagrad adam::Adam adam::AdamW lamb::Lamb lars::Lars);
learning_rates!(lion::Lion rmsprop::RmsProp sgd::Sgd);
learning_rates!(adafactor::Adafactor muon::Muon schedule_free::ScheduleFreeAdamW);
