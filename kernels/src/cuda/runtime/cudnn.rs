//! The three passes of a convolution on cuDNN 9, each with the one algorithm that is deterministic
//! and a plain matrix product.

use std::ffi::c_void;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::ptr::null_mut;
use std::sync::Arc;

use cudarc::cudnn::sys::{
    self, cudnnConvolutionBwdDataAlgo_t as InputAlgorithm,
    cudnnConvolutionBwdFilterAlgo_t as WeightAlgorithm,
    cudnnConvolutionFwdAlgo_t as ForwardAlgorithm, cudnnDataType_t as Type,
    cudnnMathType_t as Math, cudnnStatus_t as Status,
};

use super::{Gpu, Pointer};
use crate::ops::ConvShape;
use crate::{DType, Error, Result};

const FORWARD: ForwardAlgorithm =
    ForwardAlgorithm::CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM;
const INPUT: InputAlgorithm = InputAlgorithm::CUDNN_CONVOLUTION_BWD_DATA_ALGO_1;
const WEIGHT: WeightAlgorithm = WeightAlgorithm::CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1;
const VERSIONS: std::ops::Range<usize> = 90_000..100_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(in crate::cuda) enum Pass {
    Forward,
    InputGradient,
    WeightGradient,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(in crate::cuda) struct Problem {
    pub(in crate::cuda) pass: Pass,
    pub(in crate::cuda) dtype: DType,
    pub(in crate::cuda) shape: ConvShape,
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { pass, dtype, shape } = self;
        write!(f, "{pass:?} {dtype} {shape}, padding {}", shape.window.padding)
    }
}

fn checked(status: Status, what: &str) -> Result<()> {
    status.result().map_err(|_| {
        Error::Cuda(format!("cuDNN cannot {what} ({status:?}); RAILKIT_CUDNN=0 does without it"))
    })
}

/// A handle on a GPU's stream. Only the holder of that GPU's queue may launch work with it.
pub(in crate::cuda) struct Handle(usize);

impl Handle {
    /// `None` if cuDNN 9 is not installed.
    pub(in crate::cuda) fn open(gpu: &Gpu) -> Result<Option<Arc<Self>>> {
        // SAFETY: loading cuDNN has no preconditions. cudarc would panic if it were missing.
        if !unsafe { sys::is_culib_present() && VERSIONS.contains(&sys::cudnnGetVersion()) } {
            return Ok(None);
        }
        gpu.on_stream(|stream| {
            let mut raw = null_mut();
            // SAFETY: the context is current, and the stream outlives all use of the handle.
            unsafe {
                checked(sys::cudnnCreate(&mut raw), "start")?;
                let handle = Self(raw as usize);
                checked(sys::cudnnSetStream(raw, stream.raw().cast()), "start")?;
                Ok(Some(Arc::new(handle)))
            }
        })
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        // SAFETY: the handle is ours, and every plan that used it is gone.
        unsafe { sys::cudnnDestroy(self.0 as _) };
    }
}

/// The descriptors of one problem.
pub(in crate::cuda) struct Plan {
    handle: Arc<Handle>,
    pass: Pass,
    input: sys::cudnnTensorDescriptor_t,
    output: sys::cudnnTensorDescriptor_t,
    weights: sys::cudnnFilterDescriptor_t,
    convolution: sys::cudnnConvolutionDescriptor_t,
    pub(in crate::cuda) workspace_bytes: usize,
}

// SAFETY: descriptors are plain host data, which nothing changes once the plan is made.
unsafe impl Send for Plan {}
// SAFETY: as above.
unsafe impl Sync for Plan {}

impl Plan {
    /// `None` if cuDNN does not support the problem.
    pub(in crate::cuda) fn new(handle: &Arc<Handle>, problem: Problem) -> Option<Self> {
        let Problem { pass, dtype, shape } = problem;
        let all = [shape.input, shape.output(), shape.weights()];
        all.iter().try_for_each(|dims| i32::try_from(dims.elements()).map(drop)).ok()?;
        let [x, y, w] = all.map(|dims| [dims.n, dims.c, dims.h, dims.w].map(|side| side as i32));
        let (padding, stride) = (shape.window.padding as i32, shape.window.stride as i32);
        // By default cuDNN would round `f32` to TF32.
        let (data, math) = match dtype {
            DType::Bf16 => (Type::CUDNN_DATA_BFLOAT16, Math::CUDNN_TENSOR_OP_MATH),
            _ => (Type::CUDNN_DATA_FLOAT, Math::CUDNN_FMA_MATH),
        };
        let layout = sys::cudnnTensorFormat_t::CUDNN_TENSOR_NHWC;
        let mode = sys::cudnnConvolutionMode_t::CUDNN_CROSS_CORRELATION;
        let sums = Type::CUDNN_DATA_FLOAT;

        let (input, output) = (null_mut(), null_mut());
        let (handle, weights, convolution) = (handle.clone(), null_mut(), null_mut());
        let mut plan =
            Self { handle, pass, input, output, weights, convolution, workspace_bytes: 0 };
        let ok = |status: Status| status.result().ok();
        // SAFETY: each descriptor is created before it is used, and `drop` destroys those that were.
        unsafe {
            for (tensor, [n, c, h, w]) in [(&mut plan.input, x), (&mut plan.output, y)] {
                ok(sys::cudnnCreateTensorDescriptor(tensor))?;
                ok(sys::cudnnSetTensor4dDescriptor(*tensor, layout, data, n, c, h, w))?;
            }
            ok(sys::cudnnCreateFilterDescriptor(&mut plan.weights))?;
            ok(sys::cudnnSetFilter4dDescriptor(
                plan.weights,
                data,
                layout,
                w[0],
                w[1],
                w[2],
                w[3],
            ))?;
            ok(sys::cudnnCreateConvolutionDescriptor(&mut plan.convolution))?;
            let Self { input: x, output: y, weights: w, convolution: c, .. } = plan;
            let (p, s) = (padding, stride);
            ok(sys::cudnnSetConvolution2dDescriptor(c, p, p, s, s, 1, 1, mode, sums))?;
            ok(sys::cudnnSetConvolutionMathType(c, math))?;
            let (h, size) = (plan.handle.0 as _, &mut plan.workspace_bytes);
            ok(match pass {
                Pass::Forward => {
                    sys::cudnnGetConvolutionForwardWorkspaceSize(h, x, w, c, y, FORWARD, size)
                }
                Pass::InputGradient => {
                    sys::cudnnGetConvolutionBackwardDataWorkspaceSize(h, w, y, c, x, INPUT, size)
                }
                Pass::WeightGradient => {
                    sys::cudnnGetConvolutionBackwardFilterWorkspaceSize(h, x, y, c, w, WEIGHT, size)
                }
            })?;
        }
        Some(plan)
    }
}

impl Drop for Plan {
    fn drop(&mut self) {
        // SAFETY: the descriptors are ours. Queued work does not read them.
        unsafe {
            for tensor in [self.input, self.output].into_iter().filter(|tensor| !tensor.is_null()) {
                sys::cudnnDestroyTensorDescriptor(tensor);
            }
            if !self.weights.is_null() {
                sys::cudnnDestroyFilterDescriptor(self.weights);
            }
            if !self.convolution.is_null() {
                sys::cudnnDestroyConvolutionDescriptor(self.convolution);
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
        let (h, size) = (self.plan.handle.0 as _, self.plan.workspace_bytes);
        // The factors on the result and on the target's old contents are `f32` for both types.
        let [one, zero] = [&1.0f32, &0.0].map(|factor| std::ptr::from_ref(factor).cast());
        // SAFETY: the descriptors live as long as the plan, and the caller vouches for the rest.
        let status = unsafe {
            match self.plan.pass {
                Pass::Forward => sys::cudnnConvolutionForward(
                    h, one, x, maps, w, other, c, FORWARD, room, size, zero, y, target,
                ),
                Pass::InputGradient => sys::cudnnConvolutionBackwardData(
                    h, one, w, other, y, maps, c, INPUT, room, size, zero, x, target,
                ),
                Pass::WeightGradient => sys::cudnnConvolutionBackwardFilter(
                    h, one, x, maps, y, other, c, WEIGHT, room, size, zero, w, target,
                ),
            }
        };
        checked(status, "run a convolution")
    }
}
