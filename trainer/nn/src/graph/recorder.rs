//! What the tensors of one trace share.

use std::fmt::Display;
use std::sync::Arc;

use railkit_kernels::{Device, Span, SpanMut};

use super::declaration::{Declaration, Declarations, Role};
use super::init::Init;
use super::layers::Freeze;
use super::operation::{Element, Node};
use crate::{BoxError, Error};

/// The most values in one named tensor: 8 GB.
const MAX_ELEMENTS: usize = 1 << 31;

/// A caller's own operation, on its inputs and its results.
pub(crate) type Kernel = Box<dyn Fn(&Device, &[Span], Vec<SpanMut>) -> Result<(), BoxError>>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Purpose {
    #[default]
    Evaluation,
    Training,
    #[cfg_attr(not(feature = "onnx"), allow(dead_code, reason = "only exporting asks for it"))]
    Export,
}

#[derive(Default)]
pub(crate) struct Recorder {
    pub purpose: Purpose,
    pub nodes: Vec<Node>,
    pub declarations: Arc<Declarations>,
    /// Whether the tensors exist already, so that no other may be declared.
    pub is_closed: bool,
    pub constants: Vec<Vec<f32>>,
    pub kernels: Vec<Kernel>,
    /// The nodes of the inputs beside the images, by name.
    pub inputs: Vec<(String, usize)>,
    pub other_ranks: usize,
    pub scales_loss: bool,
    /// How many random streams are in use.
    pub streams: u32,
    /// The open scopes, each followed by a dot.
    pub prefix: String,
    pub freeze: Freeze,
    pub without_autocast: bool,
    pub without_grid_sample: bool,
    pub error: Option<Error>,
}

impl Recorder {
    pub fn new(purpose: Purpose) -> Self {
        Self { purpose, ..Self::default() }
    }

    /// For a network that has these tensors.
    pub fn closed(purpose: Purpose, declarations: Arc<Declarations>) -> Self {
        Self { declarations, is_closed: true, ..Self::new(purpose) }
    }

    pub fn fail(&mut self, layer: &dyn Display, reason: String) {
        let layer = format!("{}{layer}", self.prefix);
        self.error.get_or_insert(Error::Definition { layer, reason });
    }

    /// The role of a tensor that is learnt unless the open scopes freeze it, as from `freeze` on.
    pub fn role(&self, freeze: Freeze) -> Role {
        if self.freeze >= freeze { Role::Frozen } else { Role::Trained }
    }

    /// The tensor `name` within the open scopes, unless the tensors exist already.
    pub fn declaration(&mut self, name: &dyn Display) -> Option<&mut Declaration> {
        if self.is_closed {
            return None;
        }
        let Some(&index) = self.declarations.indices.get(&format!("{}{name}", self.prefix)) else {
            self.fail(name, "no layer has declared this tensor".into());
            return None;
        };
        Some(&mut Arc::make_mut(&mut self.declarations).list[index])
    }

    /// The index of the tensor `name` within the open scopes. After an error it stands for nothing.
    pub fn declare(
        &mut self,
        name: impl Display,
        shape: &[usize],
        role: Role,
        init: Init,
        is_channels_last: bool,
    ) -> usize {
        let whole = format!("{}{name}", self.prefix);
        let known = self.declarations.indices.get(&whole).copied();
        let earlier = known.map(|index| &self.declarations.list[index]);
        let elements = shape.iter().copied().fold(1, usize::saturating_mul);
        match earlier {
            Some(it) if it.shape == shape && it.is_channels_last == is_channels_last => {}
            _ if self.is_closed => drop(self.error.get_or_insert(Error::Unstable(whole))),
            Some(Declaration { shape: first, .. }) => {
                let reason = format!("it is {shape:?} here, but {first:?} where it was first used");
                self.fail(&name, reason);
            }
            None if !(1..=MAX_ELEMENTS).contains(&elements) => {
                self.fail(&name, format!("its shape {shape:?} is empty or too large"));
            }
            None => {
                let Declarations { list, indices } = Arc::make_mut(&mut self.declarations);
                indices.insert(whole.clone(), list.len());
                list.push(Declaration {
                    name: whole,
                    shape: shape.to_vec(),
                    role,
                    init,
                    stored_as: if role == Role::Counter { Element::Index } else { Element::Float },
                    given_values: Vec::new(),
                    is_channels_last,
                });
                return list.len() - 1;
            }
        }
        known.unwrap_or(0)
    }
}
