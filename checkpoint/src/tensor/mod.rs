mod buffer;
mod slabs;

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use half::slice::{HalfBitsSliceExt, HalfFloatSliceExt};
use half::{bf16, f16};

pub(crate) use self::buffer::Buffer;
pub(crate) use self::slabs::fill_all;
use crate::{DType, Error, Result};

const _: () =
    assert!(cfg!(target_endian = "little"), "tensor bytes are little-endian and are used in place");

/// What a checkpoint says of a tensor without reading it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TensorInfo {
    /// The type of the elements.
    pub dtype: DType,
    /// The length of each dimension; empty for a scalar.
    pub shape: Vec<usize>,
}

impl TensorInfo {
    /// The number of elements.
    pub fn elements(&self) -> usize {
        self.shape.iter().fold(1, |product, &length| product.saturating_mul(length))
    }

    /// The size of the data.
    pub fn bytes(&self) -> usize {
        self.elements().saturating_mul(self.dtype.size())
    }
}

/// An immutable array in memory: row-major and little-endian. Clones share the data.
#[derive(Clone)]
pub struct Tensor {
    info: TensorInfo,
    data: Arc<Buffer>,
    range: Range<usize>,
}

impl Tensor {
    /// Copies `bytes`, which must fill the shape exactly.
    pub fn new(dtype: DType, shape: impl AsRef<[usize]>, bytes: &[u8]) -> Result<Self> {
        let info = TensorInfo { dtype, shape: shape.as_ref().to_vec() };
        if info.bytes() != bytes.len() {
            return Err(Error::Size { dtype, shape: info.shape, bytes: bytes.len() });
        }
        Self::filled(info, |data| {
            data.copy_from_slice(bytes);
            Ok(())
        })
    }

    /// Copies `values` into a `float32` tensor.
    pub fn from_f32(shape: impl AsRef<[usize]>, values: &[f32]) -> Result<Self> {
        Self::new(DType::F32, shape, cast_slice(values))
    }

    /// Copies `values` into an `int64` tensor.
    pub fn from_i64(shape: impl AsRef<[usize]>, values: &[i64]) -> Result<Self> {
        Self::new(DType::I64, shape, cast_slice(values))
    }

    /// A `float32` tensor for each shape. `fill` gets its index and writes its zeroed elements in
    /// place, on several threads, so this is the quickest way to copy a model for a [`Store`](crate::Store).
    pub fn many_f32(
        shapes: impl IntoIterator<Item = impl AsRef<[usize]>>,
        fill: impl Fn(usize, &mut [f32]) + Sync,
    ) -> Result<Vec<Self>> {
        let info = |shape: &[usize]| TensorInfo { dtype: DType::F32, shape: shape.to_vec() };
        let infos: Vec<_> = shapes.into_iter().map(|shape| info(shape.as_ref())).collect();
        fill_all(&infos, |index, data| {
            fill(index, cast_slice_mut(data));
            Ok(())
        })
    }

    pub(crate) fn filled(
        info: TensorInfo,
        fill: impl FnOnce(&mut [u8]) -> Result<()>,
    ) -> Result<Self> {
        let mut data = Buffer::zeroed(info.bytes()).ok_or(Error::Memory(info.bytes()))?;
        fill(&mut data)?;
        Ok(Self { range: 0..info.bytes(), info, data: Arc::new(data) })
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.info.dtype
    }

    /// The length of each dimension; empty for a scalar.
    pub fn shape(&self) -> &[usize] {
        &self.info.shape
    }

    /// The elements. The slice is aligned for their type, so it can be cast in place.
    pub fn bytes(&self) -> &[u8] {
        &self.data[self.range.clone()]
    }

    /// The elements of a float, integer or boolean tensor, converted.
    pub fn to_f32(&self) -> Result<Vec<f32>> {
        Ok(match self.dtype() {
            DType::F32 => cast_slice(self.bytes()).to_vec(),
            DType::F16 => cast_slice::<_, u16>(self.bytes()).reinterpret_cast::<f16>().to_f32_vec(),
            DType::BF16 => {
                cast_slice::<_, u16>(self.bytes()).reinterpret_cast::<bf16>().to_f32_vec()
            }
            DType::F64 => self.map(|value: f64| value as f32),
            DType::U64 => self.map(|value: u64| value as f32),
            from => {
                let integers = self.to_i64().map_err(|_| Error::Cast { from, to: DType::F32 })?;
                integers.into_iter().map(|value| value as f32).collect()
            }
        })
    }

    /// The elements of an integer or boolean tensor, widened.
    pub fn to_i64(&self) -> Result<Vec<i64>> {
        Ok(match self.dtype() {
            DType::Bool | DType::U8 => self.map::<u8, _>(i64::from),
            DType::U16 => self.map::<u16, _>(i64::from),
            DType::U32 => self.map::<u32, _>(i64::from),
            DType::I8 => self.map::<i8, _>(i64::from),
            DType::I16 => self.map::<i16, _>(i64::from),
            DType::I32 => self.map::<i32, _>(i64::from),
            DType::I64 => cast_slice(self.bytes()).to_vec(),
            from => return Err(Error::Cast { from, to: DType::I64 }),
        })
    }

    /// This tensor as `I64` or `Bool`, if that holds all its values exactly. Otherwise it stays as it is.
    pub fn narrowed(self, to: DType) -> Result<Self> {
        if self.dtype() == to || !matches!(to, DType::I64 | DType::Bool) {
            return Ok(self);
        }
        match (to, self.whole_numbers()?) {
            (DType::I64, Some(whole)) => Self::from_i64(self.shape(), &whole),
            (DType::Bool, Some(whole)) if whole.iter().all(|value| matches!(value, 0 | 1)) => {
                Self::new(to, self.shape(), &Vec::from_iter(whole.iter().map(|&flag| flag as u8)))
            }
            _ => Ok(self),
        }
    }

    /// The elements, if `i64` holds each of them exactly.
    fn whole_numbers(&self) -> Result<Option<Vec<i64>>> {
        let of_float = |value: f64| {
            let is_in_range = (i64::MIN as f64..i64::MAX as f64).contains(&value);
            (is_in_range && value.fract() == 0.0).then_some(value as i64)
        };
        Ok(match self.dtype() {
            DType::U64 => self.map(|value: u64| value.try_into().ok()).into_iter().collect(),
            dtype if dtype.is_float() => self.cast(DType::F64)?.map(of_float).into_iter().collect(),
            _ => self.to_i64().ok(),
        })
    }

    /// Converts between the [float types](DType::is_float), rounding to the nearest even value as PyTorch does.
    pub fn cast(&self, to: DType) -> Result<Self> {
        let from = self.dtype();
        if from == to {
            return Ok(self.clone());
        }
        if !(from.is_float() && to.is_float()) {
            return Err(Error::Cast { from, to });
        }
        let values = self.to_f32()?;
        Self::filled(TensorInfo { dtype: to, shape: self.shape().to_vec() }, |data| {
            match to {
                DType::F16 => cast_slice_mut::<_, u16>(data)
                    .reinterpret_cast_mut::<f16>()
                    .convert_from_f32_slice(&values),
                DType::BF16 => cast_slice_mut::<_, u16>(data)
                    .reinterpret_cast_mut::<bf16>()
                    .convert_from_f32_slice(&values),
                DType::F32 => data.copy_from_slice(cast_slice(&values)),
                _ => cast_slice_mut(data)
                    .iter_mut()
                    .zip(values)
                    .for_each(|(out, value)| *out = f64::from(value)),
            }
            Ok(())
        })
    }

    /// Swaps the axes of a matrix; any other tensor comes back as it is.
    pub(crate) fn transposed(&self) -> Result<Self> {
        let &[rows, columns] = self.shape() else { return Ok(self.clone()) };
        let size = self.dtype().size();
        Self::filled(TensorInfo { dtype: self.dtype(), shape: vec![columns, rows] }, |data| {
            gather(self.bytes(), &[(columns, size), (rows, columns.saturating_mul(size))], data);
            Ok(())
        })
    }

    fn map<T: Pod, U>(&self, convert: impl Fn(T) -> U) -> Vec<U> {
        cast_slice(self.bytes()).iter().copied().map(convert).collect()
    }
}

/// Equality of bits, so a NaN equals itself.
impl PartialEq for Tensor {
    fn eq(&self, other: &Self) -> bool {
        self.info == other.info && self.bytes() == other.bytes()
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "Tensor({} {:?}, crc32 {:08x})",
            self.dtype(),
            self.shape(),
            crc32fast::hash(self.bytes())
        )
    }
}

/// Copies the view with these lengths and byte strides into `out`, row-major.
pub(crate) fn gather(stored: &[u8], axes: &[(usize, usize)], out: &mut [u8]) {
    match axes.split_first() {
        _ if out.is_empty() => {}
        None => out.copy_from_slice(&stored[..out.len()]),
        Some((&(len, stride), inner)) => {
            for (index, part) in out.chunks_exact_mut(out.len() / len).enumerate() {
                gather(&stored[index * stride..], inner, part);
            }
        }
    }
}
