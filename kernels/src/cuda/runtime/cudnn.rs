//! The three passes of a convolution on cuDNN 9, each with the one algorithm that is deterministic
//! and a plain matrix product.

use std::ffi::{c_int, c_void};
use std::hash::{Hash, Hasher};
use std::ptr::null_mut;
use std::sync::{Arc, OnceLock};

use cudarc::cudnn::sys::{
    cudnnConvolutionBwdDataAlgo_t as InputAlgorithm,
    cudnnConvolutionBwdFilterAlgo_t as WeightAlgorithm,
    cudnnConvolutionFwdAlgo_t as ForwardAlgorithm, cudnnConvolutionMode_t as Mode,
    cudnnDataType_t as Type, cudnnMathType_t as MathType, cudnnTensorFormat_t as Layout,
};

use super::libraries::{self, functions};
use super::{Gpu, Pointer};
use crate::cuda::problem::{Math, Pass, Problem};
use crate::{Error, Result};

const FORWARD: ForwardAlgorithm =
    ForwardAlgorithm::CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM;
const INPUT: InputAlgorithm = InputAlgorithm::CUDNN_CONVOLUTION_BWD_DATA_ALGO_1;
const WEIGHT: WeightAlgorithm = WeightAlgorithm::CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1;

/// cuDNN's main file loads these when they are first needed, and ends the process if it cannot.
const PARTS: [&str; 6] =
    ["graph", "ops", "cnn", "engines_precompiled", "engines_runtime_compiled", "heuristic"];

/// A `cudnnStatus_t`. Newer libraries have codes that cudarc's enum lacks.
type Status = c_int;
/// A handle, a descriptor or device memory.
type Raw = *mut c_void;
type Factor = *const f32;

functions!(Library {
    version = "cudnnGetVersion": fn() -> usize;
    runtime_version = "cudnnGetCudartVersion": fn() -> usize;
    create = "cudnnCreate": fn(*mut Raw) -> Status;
    destroy = "cudnnDestroy": fn(Raw) -> Status;
    set_stream = "cudnnSetStream": fn(Raw, Raw) -> Status;
    create_tensor = "cudnnCreateTensorDescriptor": fn(*mut Raw) -> Status;
    create_filter = "cudnnCreateFilterDescriptor": fn(*mut Raw) -> Status;
    create_convolution = "cudnnCreateConvolutionDescriptor": fn(*mut Raw) -> Status;
    destroy_tensor = "cudnnDestroyTensorDescriptor": fn(Raw) -> Status;
    destroy_filter = "cudnnDestroyFilterDescriptor": fn(Raw) -> Status;
    destroy_convolution = "cudnnDestroyConvolutionDescriptor": fn(Raw) -> Status;
    set_tensor = "cudnnSetTensor4dDescriptor":
        fn(Raw, Layout, Type, c_int, c_int, c_int, c_int) -> Status;
    set_filter = "cudnnSetFilter4dDescriptor":
        fn(Raw, Type, Layout, c_int, c_int, c_int, c_int) -> Status;
    set_convolution = "cudnnSetConvolution2dDescriptor":
        fn(Raw, c_int, c_int, c_int, c_int, c_int, c_int, Mode, Type) -> Status;
    set_math = "cudnnSetConvolutionMathType": fn(Raw, MathType) -> Status;
    forward_room = "cudnnGetConvolutionForwardWorkspaceSize":
        fn(Raw, Raw, Raw, Raw, Raw, ForwardAlgorithm, *mut usize) -> Status;
    input_room = "cudnnGetConvolutionBackwardDataWorkspaceSize":
        fn(Raw, Raw, Raw, Raw, Raw, InputAlgorithm, *mut usize) -> Status;
    weight_room = "cudnnGetConvolutionBackwardFilterWorkspaceSize":
        fn(Raw, Raw, Raw, Raw, Raw, WeightAlgorithm, *mut usize) -> Status;
    forward = "cudnnConvolutionForward":
        fn(Raw, Factor, Raw, Raw, Raw, Raw, Raw, ForwardAlgorithm, Raw, usize, Factor, Raw, Raw) -> Status;
    input_gradient = "cudnnConvolutionBackwardData":
        fn(Raw, Factor, Raw, Raw, Raw, Raw, Raw, InputAlgorithm, Raw, usize, Factor, Raw, Raw) -> Status;
    weight_gradient = "cudnnConvolutionBackwardFilter":
        fn(Raw, Factor, Raw, Raw, Raw, Raw, Raw, WeightAlgorithm, Raw, usize, Factor, Raw, Raw) -> Status;
});

impl Library {
    fn get() -> Result<&'static Self, String> {
        static LIBRARY: OnceLock<Result<Library, String>> = OnceLock::new();
        LIBRARY.get_or_init(Self::load_whole).as_ref().map_err(Clone::clone)
    }

    fn load_whole() -> Result<Self, String> {
        let (main, path) = libraries::find(&libraries::file_name("cudnn", 9))?;
        // A bare name is what cuDNN itself asks the loader for.
        let open = |part: &str| {
            libraries::open(&path.with_file_name(libraries::file_name(&format!("cudnn_{part}"), 9)))
        };
        for part in PARTS {
            std::mem::forget(open(part)?);
        }
        // Only later versions have these, and on Windows they are not looked for beside the others.
        if cfg!(windows) {
            std::mem::forget(["engines_tensor_ir", "ext"].map(open));
        }
        let library = Self::from(main)?;
        // SAFETY: the call has no preconditions.
        let major = unsafe { (library.runtime_version)() } / 1000;
        std::mem::forget(libraries::find(&libraries::file_name("cublasLt", major))?);
        Ok(library)
    }
}

/// A handle on a GPU's stream. Only the holder of that GPU's queue may launch work with it.
pub(in crate::cuda) struct Handle {
    cudnn: &'static Library,
    raw: usize,
}

impl Handle {
    /// The inner error says why cuDNN cannot be used.
    pub(in crate::cuda) fn open(gpu: &Gpu) -> Result<Result<Arc<Self>, String>> {
        let start = |stream: Raw| {
            let (cudnn, mut raw) = (Library::get()?, null_mut());
            let started = |status| match status {
                0 => Ok(()),
                _ => {
                    Err(format!("it cannot start (status {status}); is the driver too old for it?"))
                }
            };
            // SAFETY: the context is current, and the stream outlives all use of the handle.
            unsafe {
                started((cudnn.create)(&mut raw))?;
                let handle = Arc::new(Self { cudnn, raw: raw as usize });
                started((cudnn.set_stream)(raw, stream)).map(|()| handle)
            }
        };
        gpu.on_stream(|stream| Ok(start(stream.raw().cast())))
    }

    pub(in crate::cuda) fn version(&self) -> String {
        // SAFETY: the call has no preconditions.
        libraries::version_text(unsafe { (self.cudnn.version)() })
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        // SAFETY: the handle is ours, and every plan that used it is gone.
        unsafe { (self.cudnn.destroy)(self.raw as _) };
    }
}

/// The descriptors of one problem.
pub(in crate::cuda) struct Plan {
    handle: Arc<Handle>,
    pass: Pass,
    input: Raw,
    output: Raw,
    weights: Raw,
    convolution: Raw,
    pub(in crate::cuda) workspace_bytes: usize,
}

// SAFETY: descriptors are plain host data, which nothing changes once the plan is made.
unsafe impl Send for Plan {}
// SAFETY: as above.
unsafe impl Sync for Plan {}

impl Plan {
    /// `None` if cuDNN does not support the problem.
    pub(in crate::cuda) fn new(handle: &Arc<Handle>, problem: Problem) -> Option<Self> {
        let (Problem { pass, math, shape }, cudnn) = (problem, handle.cudnn);
        let all = [shape.input, shape.output(), shape.weights()];
        all.iter().try_for_each(|dims| i32::try_from(dims.elements()).map(drop)).ok()?;
        let [x, y, w] = all.map(|dims| [dims.n, dims.c, dims.h, dims.w].map(|side| side as i32));
        let (padding, stride) = (shape.window.padding as i32, shape.window.stride as i32);
        let (data, math) = match math {
            Math::Bf16 => (Type::CUDNN_DATA_BFLOAT16, MathType::CUDNN_TENSOR_OP_MATH),
            Math::Tf32 => (Type::CUDNN_DATA_FLOAT, MathType::CUDNN_DEFAULT_MATH),
            Math::Exact => (Type::CUDNN_DATA_FLOAT, MathType::CUDNN_FMA_MATH),
        };
        let layout = Layout::CUDNN_TENSOR_NHWC;
        let mode = Mode::CUDNN_CROSS_CORRELATION;
        let sums = Type::CUDNN_DATA_FLOAT;

        let (input, output) = (null_mut(), null_mut());
        let (handle, weights, convolution) = (handle.clone(), null_mut(), null_mut());
        let mut plan =
            Self { handle, pass, input, output, weights, convolution, workspace_bytes: 0 };
        let ok = |status: Status| (status == 0).then_some(());
        // SAFETY: each descriptor is created before it is used, and `drop` destroys those that were.
        unsafe {
            for (tensor, [n, c, h, w]) in [(&mut plan.input, x), (&mut plan.output, y)] {
                ok((cudnn.create_tensor)(tensor))?;
                ok((cudnn.set_tensor)(*tensor, layout, data, n, c, h, w))?;
            }
            ok((cudnn.create_filter)(&mut plan.weights))?;
            ok((cudnn.set_filter)(plan.weights, data, layout, w[0], w[1], w[2], w[3]))?;
            ok((cudnn.create_convolution)(&mut plan.convolution))?;
            let Self { input: x, output: y, weights: w, convolution: c, .. } = plan;
            let (p, s) = (padding, stride);
            ok((cudnn.set_convolution)(c, p, p, s, s, 1, 1, mode, sums))?;
            ok((cudnn.set_math)(c, math))?;
            let (h, size) = (plan.handle.raw as _, &mut plan.workspace_bytes);
            ok(match pass {
                Pass::Forward => (cudnn.forward_room)(h, x, w, c, y, FORWARD, size),
                Pass::InputGradient => (cudnn.input_room)(h, w, y, c, x, INPUT, size),
                Pass::WeightGradient => (cudnn.weight_room)(h, x, y, c, w, WEIGHT, size),
            })?;
        }
        Some(plan)
    }
}

impl Drop for Plan {
    fn drop(&mut self) {
        let cudnn = self.handle.cudnn;
        // SAFETY: the descriptors are ours. Queued work does not read them.
        unsafe {
            for tensor in [self.input, self.output].into_iter().filter(|tensor| !tensor.is_null()) {
                (cudnn.destroy_tensor)(tensor);
            }
            if !self.weights.is_null() {
                (cudnn.destroy_filter)(self.weights);
            }
            if !self.convolution.is_null() {
                (cudnn.destroy_convolution)(self.convolution);
            }
        }
    }
}

impl PartialEq for Plan {
    fn eq(&self, other: &Self) -> bool {
        self.convolution == other.convolution
    }
}

impl Eq for Plan {}

impl Hash for Plan {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.convolution.hash(state);
    }
}

/// A plan and its memory.
#[derive(PartialEq, Eq, Hash)]
pub(in crate::cuda) struct Call {
    pub(in crate::cuda) plan: Arc<Plan>,
    /// The input, or for the input's gradient the gradient of the output.
    pub(in crate::cuda) maps: Pointer,
    /// The weights, or for their gradient the gradient of the output.
    pub(in crate::cuda) other: Pointer,
    pub(in crate::cuda) target: Pointer,
    pub(in crate::cuda) workspace: Pointer,
}

impl Call {
    /// # Safety
    /// The memory must have the plan's sizes until the work is done, and the caller must hold the
    /// GPU's queue.
    pub(in crate::cuda) unsafe fn issue(&self) -> Result<()> {
        let Plan { input: x, output: y, weights: w, convolution: c, .. } = *self.plan;
        let [maps, other, target, room] =
            [self.maps, self.other, self.target, self.workspace].map(|at| at.0 as *mut c_void);
        let (h, size) = (self.plan.handle.raw as _, self.plan.workspace_bytes);
        // The factors on the result and on the target's old contents are `f32` for both types.
        let [one, zero] = [&1.0f32, &0.0].map(std::ptr::from_ref);
        let cudnn = self.plan.handle.cudnn;
        // SAFETY: the descriptors live as long as the plan, and the caller vouches for the rest.
        let status = unsafe {
            match self.plan.pass {
                Pass::Forward => (cudnn.forward)(
                    h, one, x, maps, w, other, c, FORWARD, room, size, zero, y, target,
                ),
                Pass::InputGradient => (cudnn.input_gradient)(
                    h, one, w, other, y, maps, c, INPUT, room, size, zero, x, target,
                ),
                Pass::WeightGradient => (cudnn.weight_gradient)(
                    h, one, x, maps, y, other, c, WEIGHT, room, size, zero, w, target,
                ),
            }
        };
        if status == 0 {
            return Ok(());
        }
        Err(Error::Cuda(format!(
            "cuDNN failed with status {status}; RAILKIT_CUDNN=0 does without it"
        )))
    }
}
