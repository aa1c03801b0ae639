//! A back end for machines without a GPU: it compiles each launch for CUDA, and runs it on the CPU.

use std::collections::HashSet;
use std::sync::Mutex;

use super::nvrtc::{Nvrtc, Target};
use super::source;
use crate::Result;
use crate::backend::gpu::{Variant, Variants};
use crate::backend::{Backend, Block, Cpu, Request, lock};
use crate::memory::Region;
use crate::plan::Plan;

const DRIVER_VERSION: i32 = 13;
const HOPPER: i32 = 90;

pub struct Rehearsal {
    nvrtc: Nvrtc,
    target: Target,
    compiled: Mutex<HashSet<Variant>>,
}

impl Rehearsal {
    pub fn open() -> Result<Self> {
        let (nvrtc, target) = Nvrtc::find(DRIVER_VERSION, HOPPER)?;
        Ok(Self { nvrtc, target, compiled: Mutex::default() })
    }
}

impl Backend for Rehearsal {
    fn hardware(&self) -> String {
        format!("compiled by NVRTC {}, run on the CPU", self.nvrtc.major_version)
    }

    fn is_gpu(&self) -> bool {
        false
    }

    fn allocate(&self, request: Request) -> Result<Block> {
        Cpu.allocate(request)
    }

    fn write(&self, to: Region, bytes: &[u8]) -> Result<()> {
        Cpu.write(to, bytes)
    }

    fn read(&self, from: Region, bytes: &mut [u8]) -> Result<()> {
        Cpu.read(from, bytes)
    }

    fn run(&self, plan: &Plan) -> Result<()> {
        for variant in Variants::of_plan(plan).all {
            if !lock(&self.compiled).contains(&variant) {
                self.nvrtc.compile(&source::program(&variant)?, self.target)?;
                plan.device().counters().compilations.increment();
                lock(&self.compiled).insert(variant);
            }
        }
        Cpu.run(plan)
    }

    fn synchronize(&self) -> Result<()> {
        Ok(())
    }
}
