//! What a file may ask of us. Each limit is far above real use; `docs/limits.md` lists them.

use std::io;

use crate::Fault;

/// A named upper bound.
#[derive(Clone, Copy)]
pub(crate) struct Limit {
    what: &'static str,
    pub max: u64,
}

impl Limit {
    pub fn check(self, value: u64) -> Result<(), Fault> {
        if value > self.max {
            Err(Fault::Limit { what: self.what, limit: self.max })
        } else {
            Ok(())
        }
    }

    /// A file that we would refuse to read must not replace a good one.
    pub fn check_for_writing(self, value: usize) -> io::Result<()> {
        self.check(value as u64).map_err(io::Error::other)
    }
}

/// The same as the reference implementation of safetensors.
pub(crate) const HEADER_BYTES: Limit =
    Limit { what: "bytes in a header or index", max: 100_000_000 };
pub(crate) const TENSORS: Limit = Limit { what: "tensors", max: 1_000_000 };
pub(crate) const DIMENSIONS: Limit = Limit { what: "dimensions in a tensor", max: 64 };

/// Views, ties and compression let a small file stand for a lot of data.
pub(crate) fn tensor_bytes(file_bytes: u64) -> Limit {
    Limit {
        what: "bytes of tensors for a file of this size",
        max: file_bytes.saturating_mul(64).saturating_add(1 << 30),
    }
}

/// A tensor takes about 20.
pub(crate) const PICKLE_VALUES: Limit = Limit { what: "values in a pickle", max: 10_000_000 };
/// Without the data of tensors and long strings, which is skipped.
pub(crate) const PICKLE_BYTES: Limit =
    Limit { what: "bytes of instructions in a pickle", max: 256 << 20 };
pub(crate) const NESTING: Limit = Limit { what: "levels of nesting", max: 100 };

/// A pickle can refer to one value many times, so that a few bytes flatten to billions of names.
pub(crate) fn flattened_bytes(pickle_bytes: u64) -> Limit {
    let max = pickle_bytes.saturating_mul(64).saturating_add(32 << 20).min(1 << 30);
    Limit { what: "bytes of names and metadata for a pickle of this size", max }
}

/// A pickle can name the same bytes as a storage many times, and each would be decoded anew.
pub(crate) fn embedded_bytes(file_bytes: u64) -> Limit {
    Limit {
        what: "bytes of pickled storages for a file of this size",
        max: file_bytes.saturating_mul(4),
    }
}
