//! The embedded PTX. The driver compiles a module when its first kernel is needed, and caches that
//! on disk.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ffi::CString;

use cudarc::driver::result::module;

use super::{Context, Doing};
use crate::{Error, Result};

/// A source file in `cuda/src`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(in crate::cuda) enum Module {
    Dense,
    Depthwise,
    Elementwise,
    Layout,
    Loss,
    Norm,
    Peaks,
    Pool,
    Update,
}

impl Module {
    fn ptx(self) -> &'static str {
        match self {
            Self::Dense => include_str!("../../../cuda/ptx/dense.ptx"),
            Self::Depthwise => include_str!("../../../cuda/ptx/depthwise.ptx"),
            Self::Elementwise => include_str!("../../../cuda/ptx/elementwise.ptx"),
            Self::Layout => include_str!("../../../cuda/ptx/layout.ptx"),
            Self::Loss => include_str!("../../../cuda/ptx/loss.ptx"),
            Self::Norm => include_str!("../../../cuda/ptx/norm.ptx"),
            Self::Peaks => include_str!("../../../cuda/ptx/peaks.ptx"),
            Self::Pool => include_str!("../../../cuda/ptx/pool.ptx"),
            Self::Update => include_str!("../../../cuda/ptx/update.ptx"),
        }
    }

    /// The size of its kernels' blocks: `GEMM_THREADS` or `BLOCK`.
    pub(in crate::cuda) const fn threads(self) -> u32 {
        if matches!(self, Self::Dense) { 128 } else { 256 }
    }

    pub(in crate::cuda) fn kernel(self, name: &'static str) -> Kernel {
        Kernel { module: self, name, suffix: "" }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(in crate::cuda) struct Kernel {
    pub(super) module: Module,
    pub(super) name: &'static str,
    suffix: &'static str,
}

impl Kernel {
    /// The variant for one type or width.
    pub(in crate::cuda) fn variant(self, suffix: &'static str) -> Self {
        Self { suffix, ..self }
    }
}

#[derive(Default)]
pub(super) struct Modules {
    loaded: HashMap<Module, usize>,
    functions: HashMap<Kernel, usize>,
}

impl Modules {
    pub(super) fn function(&mut self, context: &Context, kernel: Kernel) -> Result<usize> {
        if let Some(&function) = self.functions.get(&kernel) {
            return Ok(function);
        }
        context.bind()?;
        let terminated = |text: &str| CString::new(text).map_err(|e| Error::Cuda(e.to_string()));
        let loaded = match self.loaded.entry(kernel.module) {
            Entry::Occupied(entry) => *entry.get(),
            Entry::Vacant(entry) => {
                let ptx = terminated(kernel.module.ptx())?;
                // SAFETY: the text ends with a NUL, as the driver needs of PTX.
                let loaded = unsafe { module::load_data(ptx.as_ptr().cast()) };
                *entry.insert(loaded.doing("compiling the kernels")? as usize)
            }
        };
        let name = format!("{}{}", kernel.name, kernel.suffix);
        // SAFETY: the module stays loaded while `self` lives.
        let function = unsafe { module::get_function(loaded as _, terminated(&name)?) };
        let function = function.doing(&format!("loading the kernel {name}"))? as usize;
        self.functions.insert(kernel, function);
        Ok(function)
    }
}

impl Drop for Modules {
    fn drop(&mut self) {
        for &loaded in self.loaded.values() {
            // SAFETY: the GPU is idle, and its graphs are gone.
            let _ = unsafe { module::unload(loaded as _) };
        }
    }
}
