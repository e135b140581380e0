//! Tensors that are computed from no other: images, parameters, constants and random numbers.

use std::fmt::Display;

use railkit_kernels::ops::{Convert, NormalisePixels};
use railkit_kernels::{DType, Span};

use super::Primitive;
use crate::Result;
use crate::graph::operation::Source;
use crate::graph::{
    Element, Freeze, Init, Input, Node, Operation, PassData, Role, Tensor, dims_of, elements,
};
use crate::program::{Formula, Label, Lowered, Lowering, Value};

/// These make a tensor in the same trace as `self`, whose own value plays no part.
impl Tensor {
    /// A learnt tensor that belongs to no layer, like PyTorch's `nn.Parameter`.
    pub fn parameter(&self, name: impl Display, shape: &[usize], init: Init) -> Self {
        let role = self.recorder().role(Freeze::Everything);
        let index = self.recorder().declare(name, shape, role, init, false);
        self.leaf(Source::Parameter(index), shape)
    }

    /// Lets `write` set first values of the tensor `name`, which a layer has declared, in row-major
    /// order. Those that it leaves alone are the layer's own.
    pub fn initialise(&self, name: impl Display, write: impl FnOnce(&mut [f32])) {
        let Some(len) = self.recorder().declaration(&name).map(|it| it.elements()) else { return };
        let mut values = vec![f32::NAN; len];
        write(&mut values);
        if let Some(declaration) = self.recorder().declaration(&name) {
            declaration.given_values = values;
        }
    }

    /// Has weights files hold the tensor `name` as integers or truth values.
    pub fn store_as(&self, name: impl Display, element: Element) {
        if let Some(declaration) = self.recorder().declaration(&name) {
            declaration.stored_as = element;
        }
    }

    /// Adds a tensor to the state dict that only another framework's copy of the model needs. It is
    /// saved with the weights, and never loaded.
    pub fn buffer(&self, name: impl Display, shape: &[usize], values: impl FnOnce() -> Vec<f32>) {
        self.recorder().declare(&name, shape, Role::Constant, Init::Constant(0.0), false);
        self.initialise(&name, |all| {
            let values = values();
            self.require_fills(&name, &values, shape);
            all.iter_mut().zip(values).for_each(|(to, value)| *to = value);
        });
    }

    /// An `int64` input of the model that is being [exported](crate::Network::to_onnx).
    pub fn exported_input(&self, name: &'static str, shape: &[usize]) -> Self {
        self.require(self.is_exporting(), &name, || "only an export has such an input".into());
        self.record(Operation::Source(Source::Exported(name)), &[], shape, Element::Index)
    }

    /// `values` in row-major order. They may differ from pass to pass, as labels do.
    pub fn constant(&self, shape: &[usize], values: impl Into<Vec<f32>>) -> Self {
        let values: Vec<f32> = values.into();
        self.require_fills(&"constant", &values, shape);
        self.recorder().constants.push(values);
        let index = self.recorder().constants.len() - 1;
        self.leaf(Source::Constant(index), shape)
    }

    /// A constant of whole numbers.
    pub fn indices(&self, shape: &[usize], values: impl IntoIterator<Item = usize>) -> Self {
        let values: Vec<_> = values.into_iter().map(|value| value as f32).collect();
        self.constant(shape, values).retyped(Element::Index)
    }

    /// The whole numbers from 0 up to `len`.
    pub fn arange(&self, len: usize) -> Self {
        self.indices(&[len], 0..len)
    }

    /// One value everywhere. It takes no memory.
    pub fn full(&self, shape: &[usize], value: f32) -> Self {
        self.leaf(Source::Number(value.into()), shape)
    }

    /// Random numbers from 0 up to 1. The first axis counts the images, and each image's numbers
    /// depend on [its key](crate::Feed::with_random_keys) alone.
    pub fn uniform(&self, shape: &[usize]) -> Self {
        let images = self.recorder().nodes.first().map(|images| images.shape[0]);
        self.require(shape.first().copied() == images, &"uniform", || {
            format!("the first axis of {shape:?} must count the images")
        });
        self.recorder().streams += 1;
        let stream = self.recorder().streams - 1;
        self.leaf(Source::Uniform(stream), shape)
    }

    /// The number by which the pass multiplies the gradients, if it has [one](crate::Feed::with_loss_scale).
    pub fn loss_scale(&self) -> Option<Self> {
        let scales_loss = self.recorder().scales_loss;
        scales_loss.then(|| self.leaf(Source::LossScale, &[]))
    }

    fn require_fills(&self, layer: &dyn Display, values: &[f32], shape: &[usize]) {
        self.require(values.len() == elements(shape), layer, || {
            format!("{} values do not fill the shape {shape:?}", values.len())
        });
    }

    pub(crate) fn leaf(&self, source: Source, shape: &[usize]) -> Self {
        self.record(Operation::Source(source), &[], shape, Element::Float)
    }
}

impl Primitive for Source {
    fn lower(&self, node: &Node, to: &mut Lowering) -> Result<Lowered> {
        Ok(match *self {
            Self::Images => images(node, to)?,
            Self::Parameter(index) => to.tensor(index).into(),
            Self::Number(number) => Formula::number(&node.shape, number).into(),
            Self::Constant(index) => {
                let len = elements(&node.shape);
                upload(to, DType::F32, len, move |data| data.constants[index][..].into())?.into()
            }
            Self::LossScale => {
                upload(to, DType::F32, 1, |data| data.feed.loss_scale.unwrap_or([1.0][..].into()))?
                    .into()
            }
            Self::Uniform(stream) => {
                let keys = match to.keys {
                    Some(keys) => keys,
                    None => {
                        upload(to, DType::U32, 2 * node.shape[0], |data| data.feed.keys[..].into())?
                    }
                };
                to.keys = Some(keys);
                Formula::uniform(&node.shape, keys, stream).into()
            }
            Self::Computed | Self::Exported(_) => return Err(to.misplaced(0)),
        })
    }
}

/// Working memory that each pass fills with some of its own data.
fn upload(
    to: &mut Lowering,
    dtype: DType,
    len: usize,
    source: impl for<'a> Fn(&'a PassData) -> Span<'a> + Send + Sync + 'static,
) -> Result<Value> {
    let value = to.allocate_as(dtype, len);
    to.emit(Label::new("upload", len), move |frame| {
        let output = frame.write(value)?;
        frame.call(|device, data| Ok(device.copy(source(data), output)?))
    })?;
    Ok(value)
}

fn images(node: &Node, to: &mut Lowering) -> Result<Lowered> {
    let value = to.allocate_like(node);
    let staging = to.staged_images.map(|dtype| to.allocate_as(dtype, value.len));
    to.emit(Label::new("input", dims_of(&node.shape)), move |frame| {
        let (mut staging, output) = (frame.write_optional(staging)?, frame.write(value)?);
        frame.call(|device, data| {
            let mut input = data.feed.images.span();
            if let Some(staging) = &mut staging {
                device.copy(input, staging.reborrow())?;
                input = staging.as_span();
            }
            Ok(match data.feed.images {
                Input::Values(_) => device.run(Convert { input, output, accumulate: false }),
                Input::Pixels { scale, shift, .. } => {
                    device.run(NormalisePixels { pixels: input, scale, shift, output })
                }
            }?)
        })
    })?;
    Ok(value.into())
}

#[cfg(feature = "onnx")]
mod export {
    use super::*;
    use crate::Error;
    use crate::onnx::{Export, Exported, Site};

    impl Export for Source {
        fn export(&self, to: Site) -> Result<Exported> {
            let shape = &to.node.shape;
            Ok(match *self {
                Self::Images => Exported::maps(to.images()),
                Self::Exported(name) => to.further_input(name),
                Self::Parameter(index) if to.declaration(index).is_channels_last => {
                    Exported::maps(to.tensor(index)?)
                }
                Self::Parameter(index) => Exported::floats(to.tensor(index)?),
                Self::Constant(index) => Exported::floats(to.floats(shape, to.constant(index))),
                Self::Number(number) if shape.is_empty() => {
                    Exported::floats(to.number(number as f32))
                }
                Self::Number(number) => Exported::floats(to.op(
                    "Expand",
                    &[&to.number(number as f32), &to.shape()],
                    &[],
                )),
                Self::Uniform(_) | Self::LossScale | Self::Computed => {
                    return Err(Error::Export("it draws random numbers in evaluation".into()));
                }
            })
        }
    }
}
