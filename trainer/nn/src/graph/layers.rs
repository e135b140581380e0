//! The settings of layers. Their defaults are PyTorch's, but for a convolution's padding and bias.

use super::init::Init;

/// The settings of [`Tensor::conv`](crate::Tensor::conv).
#[derive(Clone, Copy, Debug)]
pub struct Conv {
    /// `None` if depthwise.
    pub(crate) filters: Option<usize>,
    pub(crate) kernel: usize,
    pub(crate) stride: usize,
    pub(crate) padding: usize,
    pub(crate) has_bias: bool,
    pub(crate) init: Option<Init>,
    pub(crate) bias_init: Option<Init>,
}

impl Conv {
    /// A square convolution with stride 1, a padding of `kernel / 2` and no bias.
    pub fn new(filters: usize, kernel: usize) -> Self {
        Self { filters: Some(filters), ..Self::depthwise(kernel) }
    }

    /// The same with one filter per input channel, which sees only that channel.
    pub fn depthwise(kernel: usize) -> Self {
        let padding = kernel / 2;
        Self {
            filters: None,
            kernel,
            stride: 1,
            padding,
            has_bias: false,
            init: None,
            bias_init: None,
        }
    }

    /// Sets the stride.
    pub fn stride(self, stride: usize) -> Self {
        Self { stride, ..self }
    }

    /// Sets the zero padding.
    pub fn padding(self, padding: usize) -> Self {
        Self { padding, ..self }
    }

    /// Adds a bias.
    pub fn bias(self) -> Self {
        Self { has_bias: true, ..self }
    }

    /// Adds a bias that starts at `value`.
    pub fn bias_at(self, value: f32) -> Self {
        Self { bias_init: Some(Init::Constant(value)), ..self.bias() }
    }

    /// Sets the weights' first values.
    pub fn init(self, init: Init) -> Self {
        Self { init: Some(init), ..self }
    }
}

/// The settings of [`Tensor::linear_with`](crate::Tensor::linear_with).
#[derive(Clone, Copy, Debug)]
pub struct Linear(pub(crate) Conv);

impl Linear {
    /// A layer with a bias.
    pub fn new(outputs: usize) -> Self {
        Self(Conv::new(outputs, 1).bias())
    }

    /// Leaves the bias out.
    pub fn without_bias(self) -> Self {
        Self(Conv { has_bias: false, ..self.0 })
    }

    /// Starts the bias at `value`.
    pub fn bias_at(self, value: f32) -> Self {
        Self(self.0.bias_at(value))
    }

    /// Sets the weights' first values.
    pub fn init(self, init: Init) -> Self {
        Self(self.0.init(init))
    }
}

/// The settings of [`Tensor::norm_with`](crate::Tensor::norm_with).
#[derive(Clone, Copy, Debug)]
pub struct Norm {
    pub(crate) momentum: f32,
    pub(crate) eps: f32,
    pub(crate) gain: f32,
    pub(crate) has_counter: bool,
    pub(crate) always_tracks: bool,
}

impl Default for Norm {
    fn default() -> Self {
        Self { momentum: 0.1, eps: 1e-5, gain: 1.0, has_counter: true, always_tracks: false }
    }
}

impl Norm {
    /// Sets a batch's weight in the running statistics.
    pub fn momentum(self, momentum: f32) -> Self {
        Self { momentum, ..self }
    }

    /// Sets what is added to the variance.
    pub fn eps(self, eps: f32) -> Self {
        Self { eps, ..self }
    }

    /// Sets the learnt scale's first value. Zero makes a residual block start as the identity.
    pub fn gain(self, gain: f32) -> Self {
        Self { gain, ..self }
    }

    /// Leaves `num_batches_tracked` out, as the frozen norms of many detectors do.
    pub fn without_counter(self) -> Self {
        Self { has_counter: false, ..self }
    }

    /// Goes on using and tracking each batch's statistics where its scale and shift are
    /// [frozen](crate::Tensor::freezing), as after PyTorch's `requires_grad_(False)`.
    pub fn always_tracking(self) -> Self {
        Self { always_tracks: true, ..self }
    }
}

/// What training leaves alone within [`Tensor::freezing`](crate::Tensor::freezing).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Freeze {
    /// Everything is trained.
    #[default]
    Nothing,
    /// Norms keep their scale, shift and statistics, like torchvision's `FrozenBatchNorm2d`.
    Norms,
    /// So do all other layers.
    Everything,
}
