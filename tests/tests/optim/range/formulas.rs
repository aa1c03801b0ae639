//! The manual's equations for each rule, in f64.

use kernwise_kernels::optim::{Adagrad, Adam, AdamW, Lamb, Lars, Lion, RmsProp, Rule, Sgd};

use super::bounded::{Bounded, Format, UNKNOWN, exact, norm};

/// One weight, with its gradient and moments.
#[derive(Clone, Copy, Debug, Default)]
pub struct Element {
    pub w: Bounded,
    pub g: Bounded,
    pub moments: [Bounded; 3],
}

#[derive(Clone, Copy)]
pub struct Step {
    pub t: i32,
    pub single: Format,
    pub moment: Format,
}

impl Step {
    /// `±g + λ w`, which may be too large for an f32, but has no more digits than a small one.
    fn decayed(self, it: &Element, maximize: bool, decay: f64) -> Bounded {
        let g = Bounded { value: if maximize { -it.g.value } else { it.g.value }, ..it.g };
        if decay == 0.0 { g } else { self.unlimited(g + decay * it.w) }
    }

    fn unlimited(self, value: Bounded) -> Bounded {
        Format { greatest: f64::INFINITY, ..self.single }.store(value)
    }

    fn average(self, old: Bounded, new: Bounded, beta: f64) -> Bounded {
        self.moment.store(beta * old + (1.0 - beta) * new)
    }

    /// The root of a second moment, which may count as the least normal f32 if it is less.
    fn root(self, square: Bounded) -> Bounded {
        Format { least: f32::MIN_POSITIVE.into(), ..self.single }.store(square).sqrt()
    }

    /// Updates Adam's moments, and returns `m̂ / (√v̂ + eps)`.
    fn adam(self, it: &mut Element, g: Bounded, rule: &Adam) -> Bounded {
        let ([m, v, peak], (beta1, beta2)) = (&mut it.moments, rule.betas);
        (*m, *v) = (self.average(*m, g, beta1), self.average(*v, g * g, beta2));
        *peak = if rule.amsgrad { self.moment.store(peak.max(*v)) } else { *v };
        let debias = |beta: f64| 1.0 / (1.0 - beta.powi(self.t));
        debias(beta1) * *m / (debias(beta2).sqrt() * self.root(*peak) + exact(rule.eps))
    }
}

pub trait Formula: Rule + std::fmt::Debug {
    /// Whether a step is a few times `lr` at most, however large the gradients are.
    const HAS_BOUNDED_STEPS: bool = true;

    /// Steps a tensor's finite weights.
    fn step(&self, tensor: &mut [Element], step: Step);
}

impl Formula for Sgd {
    const HAS_BOUNDED_STEPS: bool = false;

    fn step(&self, tensor: &mut [Element], step: Step) {
        for it in tensor {
            let (mut g, b) = (step.decayed(it, self.maximize, self.weight_decay), it.moments[0]);
            if self.momentum != 0.0 {
                let b =
                    if step.t == 1 { g } else { self.momentum * b + (1.0 - self.dampening) * g };
                it.moments[0] = step.moment.store(b);
                g = if self.nesterov { g + self.momentum * step.unlimited(b) } else { b };
            }
            it.w = it.w - self.lr * step.unlimited(g);
        }
    }
}

impl Formula for Adam {
    fn step(&self, tensor: &mut [Element], step: Step) {
        for it in tensor {
            let g = step.decayed(it, self.maximize, self.weight_decay);
            it.w = it.w - self.lr * step.adam(it, g, self);
        }
    }
}

impl Formula for AdamW {
    fn step(&self, tensor: &mut [Element], step: Step) {
        let Self { lr, betas, eps, weight_decay, amsgrad, maximize } = *self;
        tensor.iter_mut().for_each(|it| it.w = it.w - lr * weight_decay * it.w);
        Adam { lr, betas, eps, amsgrad, maximize, ..Adam::default() }.step(tensor, step);
    }
}

impl Formula for Adagrad {
    fn step(&self, tensor: &mut [Element], step: Step) {
        let lr = self.lr / (1.0 + f64::from(step.t - 1) * self.lr_decay);
        for it in tensor {
            let g = step.decayed(it, self.maximize, self.weight_decay);
            let old =
                if step.t == 1 { exact(self.initial_accumulator_value) } else { it.moments[0] };
            it.moments[0] = step.moment.store(old + g * g);
            it.w = it.w - lr * g / (step.root(it.moments[0]) + exact(self.eps));
        }
    }
}

impl Formula for RmsProp {
    fn step(&self, tensor: &mut [Element], step: Step) {
        for it in tensor {
            let g = step.decayed(it, self.maximize, self.weight_decay);
            let [v, b, a] = &mut it.moments;
            *v = step.average(*v, g * g, self.alpha);
            *a = if self.centered { step.average(*a, g, self.alpha) } else { *a };
            let variance = (*v - *a * *a).max(step.moment.epsilon * *v);
            *b =
                step.moment.store(self.momentum * *b + g / (step.root(variance) + exact(self.eps)));
            it.w = it.w - self.lr * *b;
        }
    }
}

impl Formula for Lion {
    fn step(&self, tensor: &mut [Element], step: Step) {
        let (beta1, beta2) = self.betas;
        for Element { w, g, moments: [m, ..] } in tensor {
            *w = *w - self.lr * ((beta1 * *m + (1.0 - beta1) * *g).sign() + self.weight_decay * *w);
            *m = step.average(*m, *g, beta2);
        }
    }
}

/// `ratio`, or 1 where either of the `norms` is 0; and at most `cap`.
fn trust(ratio: Bounded, norms: [Bounded; 2], cap: Option<f64>) -> Bounded {
    let cap = cap.unwrap_or(f64::INFINITY);
    match norms {
        _ if norms.iter().any(|norm| norm.is_zero()) => exact(cap.min(1.0)),
        _ if norms.iter().any(|norm| norm.may_be_zero()) => UNKNOWN,
        _ => ratio.min(cap),
    }
}

impl Formula for Lamb {
    const HAS_BOUNDED_STEPS: bool = false;

    fn step(&self, tensor: &mut [Element], step: Step) {
        let adam = Adam { betas: self.betas, eps: self.eps, ..Adam::default() };
        let direction = |it: &mut Element| {
            step.unlimited(step.adam(it, it.g, &adam) + self.weight_decay * it.w)
        };
        let directions = Vec::from_iter(tensor.iter_mut().map(direction));
        let [w, u] = [norm(&Vec::from_iter(tensor.iter().map(|it| it.w))), norm(&directions)];
        let trust = trust(w / u, [w, u], self.max_trust);
        tensor.iter_mut().zip(directions).for_each(|(it, u)| it.w = it.w - self.lr * trust * u);
    }
}

impl Formula for Lars {
    const HAS_BOUNDED_STEPS: bool = false;

    fn step(&self, tensor: &mut [Element], step: Step) {
        let norm = |of: fn(&Element) -> Bounded| norm(&Vec::from_iter(tensor.iter().map(of)));
        let [w, g] = [norm(|it| it.w), norm(|it| it.g)];
        let ratio = self.trust_coefficient * w / (g + self.weight_decay * w);
        let trust = if self.adapt { trust(ratio, [w, g], self.max_trust) } else { exact(1.0) };
        for it in tensor {
            let new = self.lr * trust * step.decayed(it, false, self.weight_decay);
            let b = self.momentum * it.moments[0] + new;
            (it.w, it.moments[0]) = (it.w - b, step.moment.store(b));
        }
    }
}
