//! A model's tensors to and from the names, shapes and row-major order of weights files.

use std::borrow::Cow;
use std::collections::BTreeSet;

use railkit_checkpoint::{Tensor, Weights};
use railkit_kernels::{DType, Device, Place, Span, SpanMut};

use crate::difference::truncated;
use crate::{Error, Model, Parameter, Result, Role};

/// Copies a model's tensors to the host, as a weights file holds them.
pub fn export_weights<M: Model + ?Sized>(model: &mut M) -> Result<Weights> {
    let device = model.device();
    let layouts = layouts(model)?;
    borrow(model, &layouts, |parameters| {
        let spans = parameters.iter().map(|parameter| parameter.value.as_span());
        let named =
            layouts.iter().zip(spans).map(|(layout, span)| (layout.name.clone(), layout, span));
        snapshot(&device, named)
    })
}

/// Copies tensors, or state that is laid out like them, to the host under the given names.
pub(crate) fn snapshot<'a>(
    device: &Device,
    tensors: impl IntoIterator<Item = (String, &'a Layout, Span<'a>)>,
) -> Result<Weights> {
    let (mut names, mut sources) = (Vec::new(), Vec::new());
    for (name, layout, span) in tensors {
        let memory: Cow<[f32]> = if span.place() == Place::Host {
            span.host()?.into()
        } else {
            device.download(span)?.into()
        };
        names.push(name);
        sources.push((layout, memory));
    }
    let shapes = sources.iter().map(|(layout, _)| &layout.shape);
    let tensors = Tensor::many_f32(shapes, |index, values| {
        let (layout, memory) = &sources[index];
        layout.read(memory, values);
    })?;
    let typed =
        tensors.into_iter().zip(&sources).map(|(it, (layout, _))| it.narrowed(layout.stored_as));
    let tensors = typed.collect::<Result<Vec<_>, _>>()?;
    Ok(Weights { tensors: names.into_iter().zip(tensors).collect(), ..Weights::default() })
}

/// Overwrites those tensors of a model that `weights` names, converting them to `f32`.
///
/// A name or shape that the model does not have is an error, and then nothing is changed.
/// [`railkit_checkpoint::transfer`] renames and selects a foreign checkpoint's tensors for this.
pub fn import_weights<M: Model + ?Sized>(model: &mut M, weights: &Weights) -> Result<()> {
    let device = model.device();
    let layouts = layouts(model)?;
    check_fit(&layouts, weights, false)?;
    borrow(model, &layouts, |parameters| {
        for (layout, parameter) in layouts.iter().zip(parameters) {
            if let Some(tensor) = weights.tensors.get(&layout.name)
                && layout.role != Role::Constant
            {
                layout.write(&device, tensor, parameter.value.reborrow())?;
            }
        }
        Ok(())
    })
}

/// The name, shape and role of each of a model's tensors.
pub fn layouts<M: Model + ?Sized>(model: &mut M) -> Result<Vec<Layout>> {
    let layouts: Vec<_> = lend(model, |parameters| parameters.iter().map(Layout::of).collect())?;
    let mut names = BTreeSet::new();
    match layouts.iter().find(|layout| !names.insert(&layout.name)) {
        Some(twice) => Err(Error::Contract(format!("two tensors are named `{}`", twice.name))),
        None => Ok(layouts),
    }
}

/// What is fixed about a [`Parameter`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    /// The name in weights files.
    pub name: String,
    /// The shape in weights files.
    pub shape: Vec<usize>,
    /// What changes the tensor.
    pub role: Role,
    /// The type in weights files.
    pub(crate) stored_as: railkit_checkpoint::DType,
    /// The distance in memory along each axis of `shape`; `None` if that is row-major.
    strides: Option<Vec<usize>>,
}

impl Layout {
    fn of(parameter: &Parameter<'_>) -> Result<Self> {
        let &Parameter { name, shape, role, memory_order, stored_as, ref value, .. } = parameter;
        let elements = shape.iter().try_fold(1usize, |product, &size| product.checked_mul(size));
        if value.dtype() != DType::F32 || elements != Some(value.len()) {
            let (len, dtype) = (value.len(), value.dtype());
            let problem = format!("`{name}` has {len} x {dtype}, but needs {shape:?} x f32");
            return Err(Error::Contract(problem));
        }
        let mut axes = memory_order.to_vec();
        axes.sort_unstable();
        if !axes.is_empty() && !axes.into_iter().eq(0..shape.len()) {
            let problem = format!("{memory_order:?} is no order of the axes of `{name}` {shape:?}");
            return Err(Error::Contract(problem));
        }
        let long_axes = memory_order.iter().filter(|&&axis| shape[axis] > 1);
        let strides = (!value.is_empty() && !long_axes.is_sorted()).then(|| {
            let (mut strides, mut stride) = (vec![0; shape.len()], 1);
            for &axis in memory_order.iter().rev() {
                strides[axis] = stride;
                stride *= shape[axis];
            }
            strides
        });
        Ok(Self { name: name.to_owned(), shape: shape.to_vec(), role, stored_as, strides })
    }

    /// The number of elements.
    pub fn elements(&self) -> usize {
        self.shape.iter().product()
    }

    /// Copies the tensor's `memory` to `values` in row-major order.
    fn read(&self, memory: &[f32], values: &mut [f32]) {
        let Some(strides) = &self.strides else { return values.copy_from_slice(memory) };
        for_each_element(&self.shape, strides, |index, offset| values[index] = memory[offset]);
    }

    /// The inverse of [`Self::read`].
    pub(crate) fn write(&self, device: &Device, tensor: &Tensor, span: SpanMut<'_>) -> Result<()> {
        let values = tensor.to_f32()?;
        if values.len() != self.elements() {
            return Err(Error::Tensors(vec![self.mismatch(tensor)]));
        }
        let Some(strides) = &self.strides else { return Ok(device.copy(&values[..], span)?) };
        let mut memory = vec![0.0; values.len()];
        for_each_element(&self.shape, strides, |index, offset| memory[offset] = values[index]);
        Ok(device.copy(&memory[..], span)?)
    }

    fn mismatch(&self, tensor: &Tensor) -> String {
        format!("`{}` is {:?}, but the model has {:?}", self.name, tensor.shape(), self.shape)
    }
}

/// Visits each element's row-major index and its offset in memory.
fn for_each_element(shape: &[usize], strides: &[usize], mut visit: impl FnMut(usize, usize)) {
    // The offsets within one index of the first axis are worked out once.
    let mut inner = vec![0];
    for (&size, &stride) in shape.iter().zip(strides).skip(1) {
        inner = inner.iter().flat_map(|start| (0..size).map(move |i| start + i * stride)).collect();
    }
    for outer in 0..shape[0] {
        for (index, offset) in inner.iter().enumerate() {
            visit(outer * inner.len() + index, outer * strides[0] + offset);
        }
    }
}

/// Checks that the model has each of `weights`, and if `complete`, nothing else.
pub(crate) fn check_fit(layouts: &[Layout], weights: &Weights, complete: bool) -> Result<()> {
    let mut unused: BTreeSet<_> = weights.tensors.keys().collect();
    let mut problems = Vec::new();
    for layout in layouts {
        unused.remove(&layout.name);
        match weights.tensors.get(&layout.name) {
            _ if layout.role == Role::Constant => {}
            None if complete => problems.push(format!("`{}` is missing", layout.name)),
            // Frameworks disagree on whether a scalar has the shape [] or [1].
            Some(tensor) if layout.shape.is_empty() && tensor.shape() == [1] => {}
            Some(tensor) if tensor.shape() != layout.shape => {
                problems.push(layout.mismatch(tensor))
            }
            _ => {}
        }
    }
    problems.extend(unused.iter().map(|name| format!("`{name}` is not in the model")));
    if problems.is_empty() { Ok(()) } else { Err(Error::Tensors(truncated(problems))) }
}

/// Runs `borrower` on the model's tensors, which must still be those of `layouts`.
pub(crate) fn borrow<M: Model + ?Sized, R>(
    model: &mut M,
    layouts: &[Layout],
    borrower: impl FnOnce(&mut [Parameter<'_>]) -> Result<R>,
) -> Result<R> {
    lend(model, |parameters| {
        let lent = parameters.iter().map(|parameter| (parameter.name, parameter.value.len()));
        if !lent.eq(layouts.iter().map(|layout| (&layout.name[..], layout.elements()))) {
            return Err(Error::Contract("its tensors or their order have changed".into()));
        }
        borrower(parameters)
    })
}

fn lend<M: Model + ?Sized, R>(
    model: &mut M,
    borrower: impl FnOnce(&mut [Parameter<'_>]) -> Result<R>,
) -> Result<R> {
    let (mut borrower, mut result) = (Some(borrower), None);
    let mut once = |parameters: &mut [Parameter<'_>]| {
        result = borrower.take().map(|borrower| borrower(parameters));
    };
    model.lend(&mut once).map_err(Error::Model)?;
    result.unwrap_or_else(|| Err(Error::Contract("`lend` must call its borrower once".into())))
}
