//! The embedded PTX. The driver compiles a module when its first kernel is needed, and caches that
//! on disk.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ffi::CString;

use cudarc::driver::result::module;
use cudarc::driver::sys;

use super::{Context, Doing};
use crate::{Error, Result};

/// A kernel that wants more must say so, and always want the same.
const USUAL_SHARED_BYTES: u32 = 48 << 10;

/// A source file in `cuda/src`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(in crate::cuda) enum Module {
    Attention,
    Dense,
    Depthwise,
    Elementwise,
    Layout,
    Loss,
    Norm,
    Peaks,
    Pointwise,
    Pool,
    Sampling,
    Tensor,
    Update,
}

impl Module {
    /// The kernels that need Ampere's instructions, or the others.
    fn ptx(self, for_ampere: bool) -> &'static str {
        macro_rules! both {
            ($name:literal) => {
                [
                    include_str!(concat!("../../../cuda/ptx/sm_75/", $name, ".ptx")),
                    include_str!(concat!("../../../cuda/ptx/sm_80/", $name, ".ptx")),
                ]
            };
        }
        let both = match self {
            Self::Attention => both!("attention"),
            Self::Dense => both!("dense"),
            Self::Depthwise => both!("depthwise"),
            Self::Elementwise => both!("elementwise"),
            Self::Layout => both!("layout"),
            Self::Loss => both!("loss"),
            Self::Norm => both!("norm"),
            Self::Peaks => both!("peaks"),
            Self::Pointwise => both!("pointwise"),
            Self::Pool => both!("pool"),
            Self::Sampling => both!("sampling"),
            Self::Tensor => both!("tensor"),
            Self::Update => both!("update"),
        };
        both[usize::from(for_ampere)]
    }

    /// The size of its kernels' blocks: `GEMM_THREADS`, `ATTENTION_THREADS` or `BLOCK`.
    pub(in crate::cuda) const fn threads(self) -> u32 {
        if matches!(self, Self::Dense | Self::Attention) { 128 } else { 256 }
    }

    pub(in crate::cuda) fn kernel(self, name: &'static str) -> Kernel {
        Kernel { module: self, name, suffix: "", shared_bytes: 0 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(in crate::cuda) struct Kernel {
    pub(super) module: Module,
    pub(super) name: &'static str,
    suffix: &'static str,
    pub(super) shared_bytes: u32,
}

impl Kernel {
    /// The variant for one type or width.
    pub(in crate::cuda) fn variant(self, suffix: &'static str) -> Self {
        Self { suffix, ..self }
    }

    /// With this much shared memory behind `launch_memory()`.
    pub(in crate::cuda) fn with_shared(self, bytes: usize) -> Self {
        Self { shared_bytes: bytes as u32, ..self }
    }

    fn needs_ampere(self) -> bool {
        self.suffix.starts_with("_bf16") || self.suffix.starts_with("_tf32")
    }
}

#[derive(Default)]
pub(super) struct Modules {
    loaded: HashMap<(Module, bool), usize>,
    functions: HashMap<Kernel, usize>,
}

impl Modules {
    pub(super) fn function(&mut self, context: &Context, kernel: Kernel) -> Result<usize> {
        if let Some(&function) = self.functions.get(&kernel) {
            return Ok(function);
        }
        if kernel.needs_ampere() && !context.has_ampere_instructions {
            return Err(Error::Cuda(format!("{} has no bf16; use f32", context.name)));
        }
        context.bind()?;
        let terminated = |text: &str| CString::new(text).map_err(|e| Error::Cuda(e.to_string()));
        let loaded = match self.loaded.entry((kernel.module, kernel.needs_ampere())) {
            Entry::Occupied(entry) => *entry.get(),
            Entry::Vacant(entry) => {
                let ptx = terminated(kernel.module.ptx(kernel.needs_ampere()))?;
                // SAFETY: the text ends with a NUL, as the driver needs of PTX.
                let loaded = unsafe { module::load_data(ptx.as_ptr().cast()) };
                *entry.insert(loaded.doing("compiling the kernels")? as usize)
            }
        };
        let name = format!("{}{}", kernel.name, kernel.suffix);
        // SAFETY: the module stays loaded while `self` lives.
        let function = unsafe { module::get_function(loaded as _, terminated(&name)?) };
        let function = function.doing(&format!("loading the kernel {name}"))? as usize;
        if kernel.shared_bytes > USUAL_SHARED_BYTES {
            let most = sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
            // SAFETY: the function is loaded.
            unsafe { sys::cuFuncSetAttribute(function as _, most, kernel.shared_bytes as i32) }
                .doing(&format!("giving shared memory to {name}"))?;
        }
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
