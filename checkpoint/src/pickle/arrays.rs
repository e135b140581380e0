//! The calls by which PyTorch and NumPy would rebuild a tensor, read as descriptions of one.
//!
//! Each function gives `None` for a call that it does not know, which then stays an inert object.

use std::collections::HashMap;

use serde_json::Value;

use super::{Id, Node, Pickle, float};
use crate::entry::Entry;
use crate::source::Source;
use crate::storage::Storage;
use crate::{DType, Fault, Tensor, TensorInfo};

/// PyTorch's storages by key.
pub(crate) type Storages = HashMap<String, Stored>;

pub(crate) struct Stored {
    pub storage: Storage,
    pub checksum: Option<u32>,
    pub big_endian: bool,
}

/// PyTorch's persistent id: `("storage", class, key, device, count)`, and in old files a view's offset.
pub(crate) struct StorageId<'a> {
    pub key: &'a str,
    pub dtype: DType,
    pub count: usize,
    offset: usize,
}

/// A storage whose data lies inside the pickle, and its key among the [`Storages`].
pub(crate) struct Embedded {
    pub key: String,
    pub dtype: DType,
    pub count: usize,
}

type MaybeTensor = Option<Result<Entry, Fault>>;

impl Pickle {
    /// The bytes from which PyTorch would load a storage.
    pub fn embedded_file(&self, id: Id) -> Option<Storage> {
        let ("torch.storage._load_from_bytes", object) = self.object(id)? else { return None };
        self.bytes(*object.args.first()?)
    }

    pub fn storage_id(&self, id: Id) -> Option<StorageId<'_>> {
        if let Some(&Embedded { ref key, dtype, count }) = self.embedded.get(&id) {
            return Some(StorageId { key, dtype, count, offset: 0 });
        }
        let Node::Persistent(reference) = self.nodes[id] else { return None };
        if let Some(printed) = self.text(reference) {
            // Protocol 0 holds the tuple as text: ('storage', <class 'torch.FloatStorage'>, '0', 'cpu', 4)
            let [_, "storage", _, class, _, key, _, _, tail] =
                *printed.splitn(10, '\'').collect::<Vec<_>>()
            else {
                return None;
            };
            let count = tail.split([',', ')']).nth(1)?.trim().parse().ok()?;
            return Some(StorageId { key, dtype: storage_dtype(class)?, count, offset: 0 });
        }
        let &[_, class, key, _, count, ref view @ ..] = self.sequence(reference)? else {
            return None;
        };
        let (offset, count) = match view.first().and_then(|&view| self.sequence(view)) {
            Some(&[_, offset, count]) => (self.size(offset)?, count),
            _ => (0, count),
        };
        Some(StorageId {
            key: self.text(key)?,
            dtype: storage_dtype(self.global(class)?)?,
            count: self.size(count)?,
            offset,
        })
    }

    pub(super) fn tensor(&self, id: Id, storages: &Storages) -> MaybeTensor {
        if let Some(storage) = self.storage_id(id) {
            let info = TensorInfo { dtype: storage.dtype, shape: vec![storage.count] };
            return Some(view(&storage, info, 0, &[1], storages));
        }
        let (class, object) = self.object(id)?;
        match (class, &object.args[..]) {
            ("torch._utils._rebuild_tensor" | "torch._utils._rebuild_tensor_v2", args) => {
                self.torch_tensor(args, None, args.get(6), storages)
            }
            ("torch._utils._rebuild_tensor_v3", args) => {
                let dtype = DType::from_name(self.global(*args.get(6)?)?.strip_prefix("torch.")?)?;
                self.torch_tensor(args, Some(dtype), args.get(7), storages)
            }
            ("numpy._core.multiarray._reconstruct", _) => {
                let &[.., shape, dtype, fortran, data] = self.sequence(object.state?)? else {
                    return None;
                };
                self.numpy_array(data, dtype, self.sizes(shape)?, self.is_true(fortran), None)
            }
            ("numpy._core.numeric._frombuffer", &[data, dtype, shape, order, ref axes @ ..]) => {
                let axes = axes.first().and_then(|&axes| self.sizes(axes));
                self.numpy_array(
                    data,
                    dtype,
                    self.sizes(shape)?,
                    self.text(order) == Some("F"),
                    axes,
                )
            }
            _ => None,
        }
    }

    /// What a value merely wraps: a parameter its tensor, a set its list, an array of objects its list.
    pub(super) fn wrapped(&self, id: Id) -> Option<Id> {
        let (class, object) = self.object(id)?;
        match class {
            "torch._utils._rebuild_parameter"
            | "torch._utils._rebuild_parameter_with_state"
            | "torch._utils._rebuild_device_tensor_from_cpu_tensor"
            | "torch._utils._rebuild_device_tensor_from_numpy"
            | "torch.nn.parameter.Parameter"
            | "torch.Size"
            | "builtins.tuple"
            | "builtins.set"
            | "builtins.frozenset" => object.args.first().copied(),
            // Paddle's static graphs save a tensor as eval("data", {"data": array}).
            "builtins.eval" if self.text(*object.args.first()?) == Some("data") => {
                self.get(*object.args.get(1)?, "data")
            }
            "numpy._core.multiarray._reconstruct" => self
                .sequence(object.state?)?
                .last()
                .copied()
                .filter(|&data| self.sequence(data).is_some()),
            _ => None,
        }
    }

    pub(super) fn numpy_scalar(&self, id: Id) -> Option<Value> {
        let ("numpy._core.multiarray.scalar", object) = self.object(id)? else { return None };
        let &[dtype, data] = &object.args[..] else { return None };
        let entry = self.numpy_array(data, dtype, Vec::new(), false, None)?.ok()?;
        let mut bytes = vec![0; entry.info.bytes()];
        entry.read("", &mut bytes).ok()?;
        let scalar = Tensor::new(entry.info.dtype, [], &bytes).ok()?;
        Some(match scalar.dtype() {
            DType::Bool => (bytes[0] != 0).into(),
            DType::U64 => u64::from_le_bytes(bytes.try_into().ok()?).into(),
            DType::F64 => float(f64::from_le_bytes(bytes.try_into().ok()?)),
            DType::F32 | DType::F16 => float(scalar.to_f32().ok()?[0].into()),
            _ => scalar.to_i64().ok()?[0].into(),
        })
    }

    /// The content of `bytes` or `bytearray`, however the protocol spells it.
    pub(super) fn bytes(&self, id: Id) -> Option<Storage> {
        let id = match self.object(id) {
            Some(("builtins.bytearray" | "builtins.bytes", object)) if object.args.len() == 1 => {
                object.args[0]
            }
            _ => id,
        };
        match (&self.nodes[id], self.object(id)) {
            (Node::Bytes(source), _) => Some(Storage::Plain(source.clone())),
            (_, Some(("_codecs.encode" | "builtins.bytearray" | "builtins.bytes", object))) => {
                Some(Storage::Latin1(match object.args.first().map(|&text| &self.nodes[text]) {
                    None => Source::memory(Vec::new()),
                    Some(Node::Text(text)) => Source::text(text.clone()),
                    Some(Node::LongText(source)) => source.clone(),
                    Some(_) => return None,
                }))
            }
            _ => None,
        }
    }

    fn torch_tensor(
        &self,
        args: &[Id],
        dtype: Option<DType>,
        flags: Option<&Id>,
        storages: &Storages,
    ) -> MaybeTensor {
        let &[storage, offset, shape, strides, ..] = args else { return None };
        let storage = self.storage_id(storage)?;
        let info = TensorInfo { dtype: dtype.unwrap_or(storage.dtype), shape: self.sizes(shape)? };
        let flag = |name| {
            flags.and_then(|&flags| self.get(flags, name)).is_some_and(|value| self.is_true(value))
        };
        let entry = view(&storage, info, self.size(offset)?, &self.sizes(strides)?, storages);
        Some(entry.map(|mut entry| {
            entry.negated = [flag("neg"), flag("neg") != flag("conj")];
            entry
        }))
    }

    /// `axes` permutes the stored array, as NumPy 2.3 and later save one that is neither row- nor column-major.
    fn numpy_array(
        &self,
        data: Id,
        dtype: Id,
        shape: Vec<usize>,
        fortran: bool,
        axes: Option<Vec<usize>>,
    ) -> MaybeTensor {
        let ("numpy.dtype", dtype) = self.object(dtype)? else { return None };
        let big_endian = self.text(*self.sequence(dtype.state?)?.get(1)?) == Some(">");
        let dtype = numpy_dtype(self.text(*dtype.args.first()?)?)?;
        // Python 2 has one type for text and bytes.
        let storage = match &self.nodes[data] {
            Node::Text(text) => Storage::Plain(Source::text(text.clone())),
            _ => self.bytes(data)?,
        };

        let step = |lengths: &[usize]| {
            lengths.iter().fold(1usize, |step, &length| step.saturating_mul(length))
        };
        let stride =
            |axis: usize| if fortran { step(&shape[..axis]) } else { step(&shape[axis + 1..]) };
        let axes = axes.unwrap_or_else(|| (0..shape.len()).collect());
        let info = TensorInfo {
            dtype,
            shape: axes.iter().map(|&axis| shape.get(axis).copied()).collect::<Option<_>>()?,
        };
        let strides: Vec<_> = axes.into_iter().map(stride).collect();
        let entry = Entry::dense(info.clone(), storage)
            .and_then(|dense| Entry::view(info, dense.storage, 0, &strides));
        Some(entry.map(|mut entry| {
            entry.big_endian = big_endian;
            entry
        }))
    }
}

fn view(
    id: &StorageId<'_>,
    info: TensorInfo,
    offset: usize,
    strides: &[usize],
    storages: &Storages,
) -> Result<Entry, Fault> {
    let stored = storages
        .get(id.key)
        .ok_or_else(|| Fault::malformed(format!("the storage `{}` is missing", id.key)))?;
    let mut entry =
        Entry::view(info, stored.storage.clone(), offset.saturating_add(id.offset), strides)?;
    entry.big_endian = stored.big_endian;
    entry.checksum = stored.checksum.filter(|_| entry.fills_storage());
    Ok(entry)
}

/// The types that came later have no class, and lie in an `UntypedStorage`.
pub(super) const STORAGE_CLASSES: [(&str, DType); 12] = [
    ("DoubleStorage", DType::F64),
    ("FloatStorage", DType::F32),
    ("HalfStorage", DType::F16),
    ("BFloat16Storage", DType::BF16),
    ("LongStorage", DType::I64),
    ("IntStorage", DType::I32),
    ("ShortStorage", DType::I16),
    ("CharStorage", DType::I8),
    ("ByteStorage", DType::U8),
    ("BoolStorage", DType::Bool),
    ("ComplexFloatStorage", DType::C64),
    ("ComplexDoubleStorage", DType::C128),
];

fn storage_dtype(class: &str) -> Option<DType> {
    match class.strip_prefix("torch.")?.rsplit('.').next()? {
        "QInt32Storage" => Some(DType::I32),
        "QInt8Storage" => Some(DType::I8),
        "UntypedStorage" | "QUInt8Storage" | "QUInt4x2Storage" | "QUInt2x4Storage" => {
            Some(DType::U8)
        }
        name => STORAGE_CLASSES.iter().find(|(class, _)| *class == name).map(|(_, dtype)| *dtype),
    }
}

/// From NumPy's kind and size, such as `f4`.
fn numpy_dtype(code: &str) -> Option<DType> {
    let (kind, size) = code.split_at_checked(1)?;
    let kind = match kind {
        "b" => return Some(DType::Bool),
        "f" if size != "16" => "float",
        "i" => "int",
        "u" => "uint",
        "c" => "complex",
        _ => return None,
    };
    DType::from_name(&format!("{kind}{}", u32::from(size.parse::<u8>().ok()?) * 8))
}
