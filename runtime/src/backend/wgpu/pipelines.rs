//! Caches of compiled programs and of bind groups.

use std::num::NonZeroU64;
use std::sync::Arc;

use rustc_hash::FxHashMap as HashMap;

use super::driver::Driver;
use super::heap::{Heap, window_bytes};
use super::source::Program;
use crate::base::{Counters, Result};

const MOST_BIND_GROUPS: usize = 16_384;

pub struct Pipelines {
    driver: Driver,
    counters: Arc<Counters>,
    table_layout: wgpu::BindGroupLayout,
    /// By the number of windows.
    layouts: HashMap<usize, wgpu::BindGroupLayout>,
    pipelines: HashMap<Program, wgpu::ComputePipeline>,
    /// By the windows' addresses, as of this generation of the heap.
    bind_groups: HashMap<Vec<u64>, wgpu::BindGroup>,
    generation: u64,
}

impl Pipelines {
    pub fn new(
        driver: Driver,
        table_layout: wgpu::BindGroupLayout,
        counters: Arc<Counters>,
    ) -> Self {
        let (layouts, pipelines, bind_groups) = Default::default();
        Self { driver, counters, table_layout, layouts, pipelines, bind_groups, generation: 0 }
    }

    pub fn pipeline(&mut self, program: Program) -> Result<wgpu::ComputePipeline> {
        if let Some(pipeline) = self.pipelines.get(&program) {
            return Ok(pipeline.clone());
        }
        let windows = self.layout(program.windows)?;
        let layouts = [Some(&self.table_layout), Some(&windows)];
        let pipeline =
            self.driver.pipeline(program.variant.def().name, program.source()?, &layouts)?;
        self.counters.compilations.increment();
        self.pipelines.insert(program, pipeline.clone());
        Ok(pipeline)
    }

    /// Drops the bind groups if they could be keeping a released slab alive.
    pub fn forget_released(&mut self, heap: &Heap) {
        if self.generation != heap.generation() || self.bind_groups.len() > MOST_BIND_GROUPS {
            self.generation = heap.generation();
            self.bind_groups.clear();
        }
    }

    pub fn bind_group(&mut self, windows: &[u64], heap: &Heap) -> Result<wgpu::BindGroup> {
        self.forget_released(heap);
        if let Some(group) = self.bind_groups.get(windows) {
            return Ok(group.clone());
        }
        let (layout, limits) = (self.layout(windows.len())?, &self.driver.limits);
        let places: Vec<_> = windows.iter().map(|&window| heap.locate(window)).collect();
        let ranges = places.iter().map(|(buffer, offset)| {
            let size = window_bytes(limits).min((buffer.size() - offset) / 4 * 4);
            wgpu::BufferBinding { buffer, offset: *offset, size: NonZeroU64::new(size) }
        });
        let group = self.driver.bind_group(&layout, ranges)?;
        self.bind_groups.insert(windows.to_vec(), group.clone());
        Ok(group)
    }

    /// wgpu refuses one buffer bound both for reading and for writing, so all windows are writable.
    fn layout(&mut self, windows: usize) -> Result<wgpu::BindGroupLayout> {
        if let Some(layout) = self.layouts.get(&windows) {
            return Ok(layout.clone());
        }
        let layout = self.driver.layout(windows, false)?;
        self.layouts.insert(windows, layout.clone());
        Ok(layout)
    }
}
