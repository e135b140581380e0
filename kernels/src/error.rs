use crate::{DType, Place};

/// The result of a call into this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a device could not be opened or an operation could not run.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what the fields are")]
pub enum Error {
    #[error("{operation}: `{argument}` has {actual} elements, but the shape needs {expected}")]
    Length { operation: &'static str, argument: &'static str, expected: usize, actual: usize },
    #[error("{operation}: `{argument}` holds {actual}, but {expected} is needed")]
    Type { operation: &'static str, argument: &'static str, expected: DType, actual: DType },
    #[error("{operation}: `{argument}` is on {actual}, but is needed on {expected}")]
    Place { operation: &'static str, argument: &'static str, expected: Place, actual: Place },
    #[error("{operation}: {reason}")]
    Invalid { operation: &'static str, reason: String },
    #[error("elements {start}..{end} lie outside a span of {len}")]
    Range { start: usize, end: usize, len: usize },
    #[error(
        "out of memory on {place} ({bytes} more bytes): lower the batch size or the image size"
    )]
    OutOfMemory { place: Place, bytes: usize },
    #[error("this processor lacks the {0} instructions")]
    MissingInstructions(crate::Level),
    #[error("cannot start worker threads: {0}")]
    Threads(String),
    #[error("CUDA: {0}")]
    Cuda(String),
}
