//! A network's named tensors, in flat buffers.

use std::ops::Range;

use railkit_kernels::{Buffer, DType, Device, Span, SpanMut};

use crate::Result;
use crate::graph::{Declaration, Role};

/// Tensors start on a cache line.
const ALIGNMENT: usize = 16;

/// One tensor of a network, from [`Network::lend`](crate::Network::lend).
#[derive(Debug)]
#[non_exhaustive]
pub struct ParameterMut<'a> {
    /// Its name, shape and role.
    pub declaration: &'a Declaration,
    /// Its values, in [`Declaration::memory_order`].
    pub values: SpanMut<'a>,
    /// The gradient from the last backward pass, if the tensor is trained.
    pub gradient: Option<Span<'a>>,
}

/// Where each tensor lies in the buffer for its role.
pub(crate) struct Layout(Vec<Range<usize>>);

impl Layout {
    pub(crate) fn range(&self, tensor: usize) -> Range<usize> {
        self.0[tensor].clone()
    }

    pub(crate) fn one<'a>(&self, buffer: &'a Buffer, tensor: usize) -> Result<Span<'a>> {
        Ok(buffer.span().slice(self.range(tensor))?)
    }

    /// Two tensors of one layer, in the order of their declaration.
    pub(crate) fn two<'a>(
        &self,
        buffer: &'a mut Buffer,
        tensors: [Option<usize>; 2],
    ) -> Result<[Option<SpanMut<'a>>; 2]> {
        let mut rest = Cursor::new(buffer);
        let [first, second] =
            tensors.map(|tensor| tensor.map(|tensor| rest.take(self.range(tensor))));
        Ok([first.transpose()?, second.transpose()?])
    }
}

/// Cuts ascending ranges out of a buffer.
pub(crate) struct Cursor<'a> {
    rest: SpanMut<'a>,
    position: usize,
}

impl<'a> Cursor<'a> {
    pub(crate) fn new(buffer: &'a mut Buffer) -> Self {
        Self { rest: buffer.span_mut(), position: 0 }
    }

    pub(crate) fn take(&mut self, range: Range<usize>) -> Result<SpanMut<'a>> {
        let rest = std::mem::replace(&mut self.rest, <&mut [f32]>::default().into());
        let (passed, rest) = rest.split_at(range.end.wrapping_sub(self.position))?;
        let start = range.start.wrapping_sub(self.position);
        (self.rest, self.position) = (rest, range.end);
        Ok(passed.slice(start..start.wrapping_add(range.len()))?)
    }
}

pub(crate) struct Store {
    pub(crate) tensors: Vec<Declaration>,
    pub(crate) layout: Layout,
    /// Trained and frozen tensors.
    pub(crate) parameters: Buffer,
    /// Laid out like the parameters.
    pub(crate) gradients: Buffer,
    pub(crate) statistics: Buffer,
    pub(crate) counters: Buffer,
}

/// Which of the parameters, statistics and counters a tensor is among.
fn shelf(tensor: &Declaration) -> usize {
    match tensor.role {
        Role::Trained | Role::Frozen => 0,
        Role::Statistic => 1,
        Role::Counter => 2,
    }
}

impl Store {
    pub(crate) fn new(device: &Device, tensors: Vec<Declaration>, seed: u64) -> Result<Self> {
        let mut ends = [0_usize; 3];
        let ranges = tensors.iter().map(|tensor| {
            let start = ends[shelf(tensor)];
            ends[shelf(tensor)] += tensor.elements().next_multiple_of(ALIGNMENT);
            start..start + tensor.elements()
        });
        let layout = Layout(ranges.collect());
        let zeros = |shelf: usize| device.zeros(DType::F32, ends[shelf].max(1));
        let (parameters, gradients) = (zeros(0)?, zeros(0)?);
        let mut store = Self {
            tensors,
            layout,
            parameters,
            gradients,
            statistics: zeros(1)?,
            counters: zeros(2)?,
        };
        for parameter in store.lend()? {
            let Declaration { name, shape, init, .. } = parameter.declaration;
            device.copy(&init.first_values(name, shape, seed)[..], parameter.values)?;
        }
        Ok(store)
    }

    pub(crate) fn lend(&mut self) -> Result<Vec<ParameterMut<'_>>> {
        let mut shelves =
            [&mut self.parameters, &mut self.statistics, &mut self.counters].map(Cursor::new);
        let parameters = self.tensors.iter().enumerate().map(|(index, declaration)| {
            let values = shelves[shelf(declaration)].take(self.layout.range(index))?;
            let trained = declaration.role == Role::Trained;
            let gradient = trained.then(|| self.layout.one(&self.gradients, index)).transpose()?;
            Ok(ParameterMut { declaration, values, gradient })
        });
        parameters.collect()
    }

    pub(crate) fn values(&self, tensor: usize) -> Result<Span<'_>> {
        let shelves = [&self.parameters, &self.statistics, &self.counters];
        self.layout.one(shelves[shelf(&self.tensors[tensor])], tensor)
    }

    pub(crate) fn is_trained(&self, tensor: usize) -> bool {
        self.tensors[tensor].role == Role::Trained
    }
}
