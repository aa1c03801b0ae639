//! Pricing, returns and tax.

use std::f64::consts::TAU;

use kernwise::kernel;

#[kernel]
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Right {
    Call,
    Put,
}

#[kernel]
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Contract {
    pub right: Right,
    pub strike: f64,
    pub years: f64,
}

#[kernel]
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cents(pub i32);

#[kernel]
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Loan {
    pub balance: Cents,
    pub annual_rate_bps: u16,
}

#[kernel]
#[derive(Clone, Copy, Debug, PartialEq)]
struct Bracket {
    up_to: Option<u32>,
    percent: u8,
}

#[kernel]
const BRACKETS: &[Bracket] = &[
    Bracket { up_to: Some(12_000), percent: 0 },
    Bracket { up_to: Some(50_000), percent: 20 },
    Bracket { up_to: Some(125_000), percent: 40 },
    Bracket { up_to: None, percent: 45 },
];

/// Abramowitz and Stegun's polynomial approximation.
#[kernel]
fn normal_cdf(x: f64) -> f64 {
    const COEFFS: [f64; 5] =
        [0.319_381_53, -0.356_563_782, 1.781_477_937, -1.821_255_978, 1.330_274_429];

    let t = 1.0 / (1.0 + 0.231_641_9 * x.abs());
    let poly = COEFFS.iter().rev().fold(0.0, |acc, c| (acc + c) * t);
    let tail = poly * (-0.5 * x * x).exp() / TAU.sqrt();
    if x >= 0.0 { 1.0 - tail } else { tail }
}

#[kernel]
pub fn black_scholes(contract: Contract, spot: f64, rate: f64, volatility: f64) -> f64 {
    let Contract { right, strike, years } = contract;
    let spread = volatility * years.sqrt();
    let d1 = ((spot / strike).ln() + (rate + 0.5 * volatility.powi(2)) * years) / spread;
    let d2 = d1 - spread;
    let discounted = strike * (-rate * years).exp();
    match right {
        Right::Call => spot * normal_cdf(d1) - discounted * normal_cdf(d2),
        Right::Put => discounted * normal_cdf(-d2) - spot * normal_cdf(-d1),
    }
}

/// Returns `None` if Newton's method does not converge.
#[kernel]
pub fn internal_rate_of_return(cash_flows: &[f32; 6]) -> Option<f32> {
    const MAX_ITERATIONS: usize = 32;

    let mut rate = 0.1_f32;
    for _ in 0..MAX_ITERATIONS {
        let (mut npv, mut slope) = (0.0, 0.0);
        for (year, flow) in cash_flows.iter().enumerate() {
            let present = flow / (1.0 + rate).powi(year as i32);
            npv += present;
            slope -= year as f32 * present / (1.0 + rate);
        }
        let step = npv / slope;
        if !step.is_finite() {
            break;
        }
        rate -= step;
        if step.abs() < 1e-5 {
            return Some(rate);
        }
    }
    None
}

/// Applies a monthly payment and returns its interest and principal parts, or `None` if it does
/// not cover the interest.
#[kernel]
pub fn apply_payment(loan: &mut Loan, payment: Cents) -> Option<(Cents, Cents)> {
    let monthly_rate = f32::from(loan.annual_rate_bps) / (12.0 * 10_000.0);
    let interest = (loan.balance.0 as f32 * monthly_rate).round_ties_even() as i32;
    let principal = payment.0.checked_sub(interest).filter(|&p| p >= 0)?.min(loan.balance.0);
    loan.balance.0 -= principal;
    Some((Cents(interest), Cents(principal)))
}

/// Progressive tax in whole currency units, rounded down in each bracket.
#[kernel]
pub fn income_tax(gross: u32, deductions: u32) -> u32 {
    let taxable = gross.saturating_sub(deductions);
    BRACKETS
        .iter()
        .scan(0, |floor, bracket| {
            let ceiling = bracket.up_to.map_or(taxable, |limit| limit.min(taxable));
            let band = ceiling - std::mem::replace(floor, ceiling);
            let percent = u32::from(bracket.percent);
            Some(band / 100 * percent + band % 100 * percent / 100)
        })
        .sum()
}

#[test]
fn launches_agree_with_calls() {
    agrees!(wide black_scholes(contract, spot, rate, volatility), [
        (Contract { right: Right::Call, strike: 100.0, years: 1.0 }, 100.0, 0.05, 0.2),
        (Contract { right: Right::Put, strike: 40.0, years: 0.5 }, 42.0, 0.1, 0.2),
        (Contract { right: Right::Call, strike: 250.0, years: 0.08 }, 231.5, 0.03, 0.45),
    ]);
    agrees!(
        internal_rate_of_return(&cash_flows),
        [
            [-1_000.0, 300.0, 300.0, 300.0, 300.0, 300.0],
            [-950.0, 50.0, 50.0, 50.0, 50.0, 1_050.0],
            [-500.0, 100.0, 120.0, 90.0, 80.0, 60.0],
            [0.0; 6],
        ]
    );
    agrees!(
        apply_payment(&mut loan, payment),
        [
            (Loan { balance: Cents(1_500_000), annual_rate_bps: 650 }, Cents(29_349)),
            (Loan { balance: Cents(12_000), annual_rate_bps: 499 }, Cents(30_000)),
            (Loan { balance: Cents(800_000), annual_rate_bps: 2_199 }, Cents(5_000)),
        ]
    );
    agrees!(
        income_tax(gross, deductions),
        [(9_500, 0), (42_350, 2_000), (88_000, 5_500), (310_000, 20_000),]
    );
}
