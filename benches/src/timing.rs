//! How a call is timed, which is as the peers do it.

use std::time::{Duration, Instant};

use kernwise::Device;

use crate::Result;
use crate::data::Workload;
use crate::results::{Results, Row, family, processor};

const QUEUED: usize = 20;

pub struct Bench<'a> {
    pub device: &'a Device,
    jobs: Option<Vec<&'a str>>,
    results: &'a mut Results,
}

/// What is being timed.
#[derive(Clone, Copy)]
pub struct Case<'a> {
    pub workload: &'a str,
    pub dtype: &'a str,
    pub job: &'a str,
    /// The least that it must move.
    pub bytes: usize,
}

pub fn median(mut times: Vec<f64>) -> f64 {
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}

/// The median time of `count` calls and one wait, over `count`. A slow job gets fewer runs.
pub fn median_ms(
    count: usize,
    mut call: impl FnMut() -> Result<()>,
    wait: impl Fn() -> Result<()>,
) -> Result<f64> {
    let (mut times, begun) = (Vec::new(), Instant::now());
    while times.len() < 7 || (times.len() < 51 && begun.elapsed() < Duration::from_millis(100)) {
        wait()?;
        let start = Instant::now();
        (0..count).try_for_each(|_| call())?;
        wait()?;
        times.push(start.elapsed().as_secs_f64() * 1e3 / count as f64);
    }
    Ok(median(times))
}

impl<'a> Bench<'a> {
    pub fn new(device: &'a Device, jobs: Option<&'a str>, results: &'a mut Results) -> Self {
        results.hardware.push(device.to_string());
        Self { device, jobs: jobs.map(|jobs| jobs.split(',').collect()), results }
    }

    pub fn wants(&self, job: &str) -> bool {
        self.jobs.as_ref().is_none_or(|jobs| jobs.contains(&job))
    }

    /// What kernwise on this device is called among the peers.
    pub fn own_name(&self) -> String {
        format!("kernwise-{}", family(self.device))
    }

    pub fn is(&self, back_end: &str) -> bool {
        family(self.device) == back_end
    }

    pub fn record(&mut self, Case { workload, dtype, job, bytes }: Case, peer: &str, ms: f64) {
        let [on, workload, dtype, job, peer] =
            [processor(self.device), workload, dtype, job, peer].map(String::from);
        self.results.rows.push(Row { on, workload, dtype, job, peer, ms, bytes });
    }

    /// Times one call and a wait. If `also_queued`, then on a GPU many calls and one wait too.
    pub fn time(
        &mut self,
        case: Case,
        also_queued: bool,
        call: impl FnMut() -> kernwise::Result<()>,
    ) -> Result<()> {
        self.time_as(&self.own_name(), case, also_queued, call)
    }

    /// Whether a list is long enough for binding it to show.
    pub fn wants_bound(&self, workload: &Workload) -> bool {
        !self.is("cpu") && workload.lengths.len() >= 400
    }

    /// As [`Self::time`], for a call on bound lists or parameters.
    pub fn time_bound(
        &mut self,
        case: Case,
        also_queued: bool,
        call: impl FnMut() -> kernwise::Result<()>,
    ) -> Result<()> {
        self.time_as(&format!("{}+bound", self.own_name()), case, also_queued, call)
    }

    fn time_as(
        &mut self,
        peer: &str,
        case: Case,
        also_queued: bool,
        mut call: impl FnMut() -> kernwise::Result<()>,
    ) -> Result<()> {
        let device = self.device;
        let (mut call, wait) = (|| Ok(call()?), || Ok(device.synchronize()?));
        // Under Vulkan a card raises its clock slowly, and only under a steady load.
        let (warm_up, load) = match (self.is("wgpu"), also_queued) {
            (true, true) => (1500, QUEUED),
            (true, false) => (100, 4),
            (false, _) => (10, 1),
        };
        let start = Instant::now();
        while start.elapsed() < Duration::from_millis(warm_up) {
            (0..load).try_for_each(|_| call()).and_then(|()| wait())?;
        }
        self.record(case, peer, median_ms(1, &mut call, wait)?);
        if also_queued && !self.is("cpu") {
            self.record(case, &format!("{peer}+queued"), median_ms(QUEUED, &mut call, wait)?);
        }
        Ok(())
    }
}
