//! Running and windowed statistics.

use kernwise::kernel;

#[kernel]
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Moments {
    pub count: u32,
    pub mean: f64,
    /// Sum of squared deviations from the mean.
    pub m2: f64,
}

#[kernel]
impl Moments {
    fn sample_variance(&self) -> Option<f64> {
        match self.count {
            0 | 1 => None,
            n => Some(self.m2 / f64::from(n - 1)),
        }
    }
}

#[kernel]
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LineFit {
    pub slope: f32,
    pub intercept: f32,
}

#[kernel]
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Bin {
    Below,
    Inside(u16),
    Above,
}

#[kernel]
fn median<const N: usize>(mut values: [f32; N]) -> f32 {
    values.sort_unstable_by(f32::total_cmp);
    values[N / 2]
}

/// Adds one observation and returns the sample standard deviation so far.
#[kernel]
pub fn welford_update(moments: &mut Moments, x: f64) -> Option<f64> {
    moments.count += 1;
    let delta = x - moments.mean;
    moments.mean += delta / f64::from(moments.count);
    moments.m2 += delta * (x - moments.mean);
    moments.sample_variance().map(f64::sqrt)
}

/// The centre of the window, or the window's median if the centre is an outlier.
#[kernel]
pub fn hampel_filter(window: [f32; 7], sigmas: f32) -> f32 {
    const MAD_TO_SIGMA: f32 = 1.4826;

    let centre = window[window.len() / 2];
    let mid = median(window);
    let sigma = MAD_TO_SIGMA * median(window.map(|x| (x - mid).abs()));
    if (centre - mid).abs() > sigmas * sigma { mid } else { centre }
}

#[kernel]
pub fn least_squares(xs: &[f32; 5], ys: &[f32; 5]) -> Option<LineFit> {
    let mean = |values: &[f32]| values.iter().sum::<f32>() / values.len() as f32;
    let (mean_x, mean_y) = (mean(xs), mean(ys));
    let (sxx, sxy) = xs
        .iter()
        .zip(ys)
        .map(|(x, y)| (x - mean_x, y - mean_y))
        .fold((0.0, 0.0), |(sxx, sxy), (dx, dy)| (sxx + dx * dx, sxy + dx * dy));
    if sxx == 0.0 {
        return None;
    }
    let slope = sxy / sxx;
    Some(LineFit { slope, intercept: mean_y - slope * mean_x })
}

/// Places `x` among equal-width bins covering `lo..hi`. NaN belongs nowhere.
#[kernel]
pub fn histogram_bin(x: f32, (lo, hi): (f32, f32), bins: u16) -> Option<Bin> {
    assert!(lo < hi && bins > 0, "empty histogram: {bins} bins over {lo}..{hi}");
    if x.is_nan() {
        return None;
    }
    Some(match (x - lo) / (hi - lo) {
        ..0.0 => Bin::Below,
        1.0.. => Bin::Above,
        t => Bin::Inside(((t * f32::from(bins)) as u16).min(bins - 1)),
    })
}

#[test]
fn launches_agree_with_calls() {
    agrees!(wide welford_update(&mut moments, x), [
        (Moments::default(), 4.2),
        (Moments { count: 1, mean: 4.2, m2: 0.0 }, 5.0),
        (Moments { count: 250, mean: 99.7, m2: 1_530.25 }, 93.1),
    ]);
    agrees!(
        hampel_filter(window, sigmas),
        [
            ([1.0, 1.1, 0.9, 9.0, 1.2, 1.0, 0.8], 3.0),
            ([1.0, 2.0, 3.0, 4.5, 4.0, 6.0, 7.0], 3.0),
            ([-0.2, 0.1, 0.0, -5.0, 0.3, -0.1, 0.2], 2.5),
        ]
    );
    agrees!(
        least_squares(&xs, &ys),
        [
            ([0.0, 1.0, 2.0, 3.0, 4.0], [1.1, 2.9, 5.2, 6.8, 9.1]),
            ([-2.0, 0.5, 1.0, 4.0, 7.5], [10.0, 6.0, 5.5, 0.2, -4.0]),
            ([0.0; 5], [1.0, 2.0, 3.0, 4.0, 5.0]),
        ]
    );
    agrees!(
        histogram_bin(x, pair, bins),
        [
            (0.37, (0.0, 1.0), 10),
            (-4.0, (-3.0, 3.0), 64),
            (100.0, (0.0, 100.0), 20),
            (f32::NAN, (0.0, 1.0), 10),
        ]
    );
}
