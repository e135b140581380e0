//! A run of elements in memory, by name rather than by address.

use railkit_kernels::DType;

use crate::graph::Element;

/// The type of activations and their gradients. Parameters and their gradients are always `f32`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Precision {
    /// 32 bits.
    #[default]
    F32,
    /// 16 bits, with the range of `f32`.
    Bf16,
    /// 64 bits, also where `f32` is asked for. It is for checking gradients, on `Device::reference`.
    F64,
}

impl Precision {
    /// Indices and truth values are stored as floats.
    pub(crate) fn dtype(self, element: Element) -> DType {
        match (self, element) {
            (Self::F64, _) => DType::F64,
            (Self::Bf16, Element::Activation) => DType::Bf16,
            _ => DType::F32,
        }
    }
}

/// A block of memory that an instruction either reads or writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Home {
    /// A block of the arena, which exists from its first use to its last.
    Working(usize),
    /// The named tensor with this index.
    Tensor(usize),
    /// Its gradient.
    Gradient(usize),
    /// The affine of the batch norm whose running mean has this index.
    Folded(usize),
    /// All the norms' counters.
    Counters,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Value {
    pub home: Home,
    pub start: usize,
    pub len: usize,
    pub dtype: DType,
}

impl Value {
    pub fn floats(home: Home, len: usize) -> Self {
        Self { home, start: 0, len, dtype: DType::F32 }
    }

    pub fn part(self, start: usize, len: usize) -> Self {
        Self { start: self.start + start, len, ..self }
    }
}
