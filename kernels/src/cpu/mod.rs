//! The tuned CPU backend. Each kernel is written once, over [`simd::Simd`].
//!
//! Where a sum is split over tasks, the split depends on shapes alone and the parts are added in
//! order. Only splits that leave every sum's order alone may depend on the number of threads.

#[macro_use]
mod simd;
#[macro_use]
mod prefetch;

mod conv;
mod elementwise;
mod gemm;
mod loss;
mod matrix;
mod max_pool;
mod norm;
mod patch;
mod pool;
mod sink;
mod source;
mod sums;
mod tensor;
mod thread_pool;
mod transfer;
mod transpose;
mod update;
mod walk;
mod workers;

use workers::Workers;

use crate::ops::Kernels;
use crate::ops::backend::Backend;
use crate::{Error, Level, Result};

pub(crate) struct Cpu {
    level: Level,
    workers: Workers,
}

impl Cpu {
    pub(crate) fn new(level: Level, threads: usize) -> Result<Self> {
        if !level.is_available() {
            return Err(Error::MissingInstructions(level));
        }
        Ok(Self { level, workers: Workers::new(threads)? })
    }
}

impl Kernels for Cpu {}

impl Backend for Cpu {
    fn describe(&self) -> String {
        let threads = self.workers.threads();
        format!("cpu ({}, {threads} thread{})", self.level, if threads == 1 { "" } else { "s" })
    }

    fn count_tasks(&self, work: &mut dyn FnMut()) -> Vec<usize> {
        self.workers.count_tasks(work)
    }

    fn has_bf16(&self) -> bool {
        self.level.has_bf16()
    }
}
