//! Where a tensor's bytes lie, and how they become row-major and little-endian.

use std::io;

use crate::source::Source;
use crate::storage::Storage;
use crate::tensor::{Buffer, gather};
use crate::{DType, Fault, TensorInfo, limits};

/// Read and summed in one go, while it is still in the cache.
const CHUNK: usize = 256 << 10;

/// A tensor that has not been read yet.
#[derive(Clone)]
pub(crate) struct Entry {
    pub info: TensorInfo,
    pub storage: Storage,
    /// In bytes.
    offset: u64,
    /// The length and the stride in bytes of the outer axes; what lies within them is contiguous.
    axes: Vec<(usize, usize)>,
    pub big_endian: bool,
    /// Whether the real and the imaginary parts change sign: PyTorch negates and conjugates lazily.
    pub negated: [bool; 2],
    /// The CRC-32 of the tensor's bytes as stored.
    pub checksum: Option<u32>,
    /// Whether it is an embedding or a linear layer's weight, if Paddle's own name for it tells.
    pub is_embedding: Option<bool>,
}

impl Entry {
    /// A row-major tensor that fills its storage.
    pub fn dense(info: TensorInfo, storage: Storage) -> Result<Self, Fault> {
        limits::DIMENSIONS.check(info.shape.len() as u64)?;
        let (wanted, stored) = (info.bytes() as u64, storage.len());
        // A byte of Latin-1 takes one or two in the file.
        let fewest = if storage.len_is_exact() { stored } else { stored / 2 };
        if !(fewest..=stored).contains(&wanted) {
            return Err(Fault::malformed(format!(
                "{stored} bytes do not make a {} tensor of shape {:?}",
                info.dtype, info.shape
            )));
        }
        Ok(Self::unchecked(info, storage, 0, Vec::new()))
    }

    /// A view of a storage; `offset` and `strides` count elements.
    pub fn view(
        info: TensorInfo,
        storage: Storage,
        offset: usize,
        strides: &[usize],
    ) -> Result<Self, Fault> {
        limits::DIMENSIONS.check(info.shape.len() as u64)?;
        if strides.len() != info.shape.len() {
            return Err(Fault::malformed(format!(
                "a tensor of shape {:?} has the strides {strides:?}",
                info.shape
            )));
        }
        let size = info.dtype.size();
        let mut axes: Vec<_> = info
            .shape
            .iter()
            .zip(strides)
            .map(|(&len, step)| (len, step.saturating_mul(size)))
            .collect();
        axes.retain(|&(len, _)| len != 1);
        let mut run = size;
        while let Some((len, _)) = axes.pop_if(|(_, stride)| *stride == run) {
            run = run.saturating_mul(len);
        }
        let offset = offset.saturating_mul(size) as u64;
        if info.bytes() > 0 && offset.saturating_add(span(&axes, run) as u64) > storage.len() {
            return Err(Fault::malformed(format!(
                "a tensor of shape {:?} reaches past its storage",
                info.shape
            )));
        }
        Ok(Self::unchecked(info, storage, offset, axes))
    }

    fn unchecked(
        info: TensorInfo,
        storage: Storage,
        offset: u64,
        axes: Vec<(usize, usize)>,
    ) -> Self {
        Self {
            info,
            storage,
            offset,
            axes,
            big_endian: false,
            negated: [false; 2],
            checksum: None,
            is_embedding: None,
        }
    }

    /// Applies what Paddle's own name for a tensor implies.
    pub fn mark_as_paddles(&mut self, internal_name: &str) {
        let is_embedding = internal_name.starts_with("embedding");
        self.is_embedding =
            (is_embedding || internal_name.starts_with("linear")).then_some(is_embedding);
        // NumPy has no bfloat16, and Paddle no uint16.
        if self.info.dtype == DType::U16 {
            self.info.dtype = DType::BF16;
        }
    }

    /// Whether the tensor is exactly its storage, so that the storage's checksum is the tensor's.
    pub fn fills_storage(&self) -> bool {
        self.axes.is_empty() && self.info.bytes() as u64 == self.storage.len()
    }

    /// Fills `out`, which has the tensor's size.
    pub fn read(&self, name: &str, out: &mut [u8]) -> Result<(), Fault> {
        let mut crc = crc32fast::Hasher::new();
        match &self.storage {
            _ if out.is_empty() => {}
            Storage::Slices(slices) if self.fills_storage() && self.storage.len_is_exact() => {
                let mut start = 0;
                for slice in slices {
                    slice.decoded()?.read_at(0, &mut out[start..][..slice.len() as usize])?;
                    start += slice.len() as usize;
                }
            }
            storage if self.axes.is_empty() => {
                let source = storage.decoded()?;
                for (index, chunk) in out.chunks_mut(CHUNK).enumerate() {
                    source.read_at(self.offset + (index * CHUNK) as u64, chunk)?;
                    if self.checksum.is_some() {
                        crc.update(chunk);
                    }
                }
            }
            storage => read_strided(&storage.decoded()?, self.offset, &self.axes, out)?,
        }
        if self.checksum.is_some_and(|expected| expected != crc.finalize()) {
            return Err(Fault::Checksum(format!("tensor `{name}`")));
        }
        if self.big_endian {
            out.chunks_exact_mut(self.info.dtype.component_size()).for_each(<[u8]>::reverse);
        }
        if self.negated != [false; 2] {
            let (size, component) = (self.info.dtype.size(), self.info.dtype.component_size());
            for element in out.chunks_exact_mut(size) {
                for (number, _) in element
                    .chunks_exact_mut(component)
                    .zip(self.negated)
                    .filter(|(_, negated)| *negated)
                {
                    number[component - 1] ^= 0x80;
                }
            }
        }
        Ok(())
    }
}

/// The distance from a view's first byte to just past its last.
fn span(axes: &[(usize, usize)], run: usize) -> usize {
    axes.iter().fold(run, |span, &(len, stride)| {
        span.saturating_add(len.saturating_sub(1).saturating_mul(stride))
    })
}

fn read_strided(
    source: &Source,
    offset: u64,
    axes: &[(usize, usize)],
    out: &mut [u8],
) -> io::Result<()> {
    let Some((&(len, stride), inner)) = axes.split_first() else {
        return source.read_at(offset, out);
    };
    let span = span(axes, axes.iter().fold(out.len(), |run, &(len, _)| run / len));
    // A column of a huge matrix must not cost the matrix, so a sparse view is read in parts.
    if span > CHUNK.max(2 * out.len()) {
        let half = len / 2;
        let (first, second) = out.split_at_mut(out.len() / len * half);
        for (start, len, out) in [(0, half, first), (half, len - half, second)] {
            let axes: Vec<_> = (len > 1)
                .then_some((len, stride))
                .into_iter()
                .chain(inner.iter().copied())
                .collect();
            read_strided(source, offset + (start * stride) as u64, &axes, out)?;
        }
        return Ok(());
    }
    let mut stored = Buffer::zeroed(span).ok_or(io::ErrorKind::OutOfMemory)?;
    source.read_at(offset, &mut stored)?;
    gather(&stored, axes, out);
    Ok(())
}
