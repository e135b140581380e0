//! The pickle of a state dict, in protocol 2 and with only what `weights_only=True` allows.

use std::collections::{BTreeMap, HashMap};
use std::io;

use super::arrays::STORAGE_CLASSES;
use super::opcode::*;
use crate::error::refusal;
use crate::{DType, Tensor, limits};

#[derive(Default)]
struct Dict<'a> {
    dicts: BTreeMap<&'a str, Dict<'a>>,
    tensors: Vec<(&'a str, &'a Tensor)>,
}

#[derive(Default)]
struct Writer<'a> {
    out: Vec<u8>,
    storages: Vec<&'a [u8]>,
    /// The index in `storages` by address, length and type, so that clones are stored once.
    keys: HashMap<(*const u8, usize, DType), usize>,
}

/// The pickle, and the storages that it refers to by their index.
pub(crate) fn state_dict<'a>(
    tensors: &'a BTreeMap<String, Tensor>,
    subtrees: &[&'a str],
) -> io::Result<(Vec<u8>, Vec<&'a [u8]>)> {
    let mut root = Dict::default();
    for (name, tensor) in tensors {
        let inside =
            |subtree: &&'a str| Some((*subtree, name.strip_prefix(subtree)?.strip_prefix('.')?));
        let (dict, key) = match subtrees.iter().filter_map(inside).min_by_key(|(_, key)| key.len())
        {
            Some((subtree, key)) => (
                subtree.split('.').fold(&mut root, |dict, key| dict.dicts.entry(key).or_default()),
                key,
            ),
            None => (&mut root, name.as_str()),
        };
        dict.tensors.push((key, tensor));
    }
    let mut writer = Writer { out: vec![PROTO, 2], ..Writer::default() };
    writer.dict(&root)?;
    writer.out.push(STOP);
    limits::PICKLE_BYTES.check_for_writing(writer.out.len())?;
    Ok((writer.out, writer.storages))
}

impl<'a> Writer<'a> {
    fn dict(&mut self, dict: &Dict<'a>) -> io::Result<()> {
        self.out.push(EMPTY_DICT);
        for (key, inner) in &dict.dicts {
            self.text(key)?;
            self.dict(inner)?;
            self.out.push(SETITEM);
        }
        for &(key, tensor) in &dict.tensors {
            if dict.dicts.contains_key(key) {
                return Err(refusal(format!("`{key}` would be both a tensor and a dict")));
            }
            self.text(key)?;
            self.tensor(tensor)?;
            self.out.push(SETITEM);
        }
        Ok(())
    }

    /// `rebuild(storage, offset, shape, strides, requires_grad, hooks)`; version 3 also takes the type.
    fn tensor(&mut self, tensor: &'a Tensor) -> io::Result<()> {
        let (dtype, shape, bytes) = (tensor.dtype(), tensor.shape(), tensor.bytes());
        limits::DIMENSIONS.check_for_writing(shape.len())?;
        let class = STORAGE_CLASSES.iter().find(|(_, of)| *of == dtype).map(|(class, _)| *class);
        self.global(
            "torch._utils",
            if class.is_some() { "_rebuild_tensor_v2" } else { "_rebuild_tensor_v3" },
        );
        self.out.push(MARK);

        let key = *self.keys.entry((bytes.as_ptr(), bytes.len(), dtype)).or_insert_with(|| {
            self.storages.push(bytes);
            self.storages.len() - 1
        });
        self.out.push(MARK);
        self.text("storage")?;
        match class {
            Some(class) => self.global("torch", class),
            None => self.global("torch.storage", "UntypedStorage"),
        }
        self.text(&key.to_string())?;
        self.text("cpu")?;
        self.size(bytes.len() / class.map_or(1, |_| dtype.size()))?;
        self.out.extend([TUPLE, BINPERSID]);

        self.size(0)?;
        self.sizes(shape.iter().copied())?;
        let stride = |axis: usize| {
            shape[axis + 1..].iter().fold(1, |step: usize, len| step.saturating_mul(*len.max(&1)))
        };
        self.sizes((0..shape.len()).map(stride))?;
        self.out.push(NEWFALSE);
        self.global("collections", "OrderedDict");
        self.out.extend([EMPTY_TUPLE, REDUCE]);
        if class.is_none() {
            self.global("torch", dtype.name());
        }
        self.out.extend([TUPLE, REDUCE]);
        Ok(())
    }

    fn global(&mut self, module: &str, name: &str) {
        self.out.push(GLOBAL);
        self.out.extend(format!("{module}\n{name}\n").bytes());
    }

    fn text(&mut self, text: &str) -> io::Result<()> {
        let len = u32::try_from(text.len()).map_err(|_| refusal("a name is too long"))?;
        self.out.push(BINUNICODE);
        self.out.extend(len.to_le_bytes().into_iter().chain(text.bytes()));
        Ok(())
    }

    fn size(&mut self, size: usize) -> io::Result<()> {
        match (i32::try_from(size), i64::try_from(size)) {
            (Ok(size), _) => self.out.extend([BININT].into_iter().chain(size.to_le_bytes())),
            (_, Ok(size)) => self.out.extend([LONG1, 8].into_iter().chain(size.to_le_bytes())),
            _ => return Err(refusal(format!("PyTorch has no size as large as {size}"))),
        }
        Ok(())
    }

    fn sizes(&mut self, mut sizes: impl Iterator<Item = usize>) -> io::Result<()> {
        self.out.push(MARK);
        sizes.try_for_each(|size| self.size(size))?;
        self.out.push(TUPLE);
        Ok(())
    }
}
