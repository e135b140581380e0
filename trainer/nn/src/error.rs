/// The result of a call into this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// An error of the caller's own code.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Why a network could not be built or run.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The definition asks for something impossible.
    #[error("the network cannot be built at `{layer}`: {reason}")]
    Definition {
        /// The layer's name, with its scopes.
        layer: String,
        /// What is wrong with it.
        reason: String,
    },
    /// The definition declared a tensor that it did not when the network was made.
    #[error(
        "the network's tensors must be the same for every input, but `{0}` is new or has another shape"
    )]
    Unstable(String),
    /// A norm in training mode was given one value for each channel.
    #[error(
        "a batch norm gets one value for each channel, from which it can learn nothing: use a batch \
         of more than one image, or a larger input"
    )]
    SingleValue,
    /// There is nothing to differentiate.
    #[error("a backward pass needs training mode, and a first result that is one number: the loss")]
    NoLoss,
    /// The definition has no ONNX form.
    #[error("the model cannot be exported: {0}")]
    Export(String),
    /// An operation failed.
    #[error(transparent)]
    Kernel(#[from] railkit_kernels::Error),
    /// A callback failed.
    #[error(transparent)]
    Callback(BoxError),
}
