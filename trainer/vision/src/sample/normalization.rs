//! From bytes to the values that a network expects.

/// Takes a byte of channel `c` to the network's input: `byte * scale[c] + shift[c]`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Normalization {
    /// The factor for each channel.
    pub scale: [f32; 3],
    /// What is added to each channel after scaling.
    pub shift: [f32; 3],
}

impl Normalization {
    /// Leaves values between 0 and 255.
    pub const IDENTITY: Self = Self { scale: [1.0; 3], shift: [0.0; 3] };

    /// This normalisation followed by `(value - mean) / std`.
    pub fn standardized(self, mean: [f32; 3], std: [f32; 3]) -> Self {
        Self {
            scale: [0, 1, 2].map(|c| self.scale[c] / std[c]),
            shift: [0, 1, 2].map(|c| (self.shift[c] - mean[c]) / std[c]),
        }
    }

    /// Appends the values of interleaved `bytes` to `values`.
    pub(crate) fn extend(self, values: &mut Vec<f32>, bytes: &[u8]) {
        // Sixteen pixels fill whole vectors, so the compiler needs no shuffles.
        const RUN: usize = 48;
        let scale: [f32; RUN] = std::array::from_fn(|i| self.scale[i % 3]);
        let shift: [f32; RUN] = std::array::from_fn(|i| self.shift[i % 3]);
        let value = |i: usize, byte: u8| f32::from(byte) * scale[i] + shift[i];
        let (runs, rest) = bytes.as_chunks::<RUN>();
        values.reserve(bytes.len());
        for run in runs {
            values.extend_from_slice(&std::array::from_fn::<_, RUN, _>(|i| value(i, run[i])));
        }
        values.extend(rest.iter().enumerate().map(|(i, &byte)| value(i, byte)));
    }
}
