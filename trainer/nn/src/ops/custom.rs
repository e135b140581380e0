//! The ways out of tensor operations: a caller's own code, and the other ranks.

use railkit_kernels::{Device, Span, SpanMut};

use super::{Gradients, Primitive};
use crate::graph::operation::{Custom, KnownGradients, Part, Source, SumOverRanks};
use crate::graph::{Element, Node, Operation, Tensor, elements};
use crate::program::{Label, Lowered, Lowering, host};
use crate::{BoxError, Error, Result};

/// The shape and the type of a result.
type Outline<'a> = (&'a [usize], Element);

impl Tensor {
    /// Calls `function` in each pass, with the values of this tensor and of `others` in row-major
    /// order. It returns the values of its `results`. No gradient flows through it, and a GPU waits.
    pub fn on_host<const N: usize>(
        &self,
        name: &'static str,
        others: &[&Self],
        results: [Outline; N],
        function: impl Fn(&[Vec<f32>]) -> Result<[Vec<f32>; N], BoxError> + 'static,
    ) -> [Self; N] {
        let floats = results.map(|(shape, _)| (shape, Element::Float));
        let mut elements = results.into_iter().map(|(_, element)| element);
        // The inputs travel as one, so that the host waits once.
        let inputs = [&[self], others].concat();
        let lens = Vec::from_iter(inputs.iter().map(|input| input.elements()));
        let flat = inputs.iter().map(|it| it.cast(Element::Float).reshape(&[it.elements()]));
        let joined =
            if others.is_empty() { self.clone() } else { Self::cat(&Vec::from_iter(flat), 0) };
        let parts = joined.kernel(name, &[], floats, move |device, joined, outputs| {
            let mut all = host::download(device, joined[0])?.into_iter();
            let inputs = lens.iter().map(|&len| all.by_ref().take(len).collect());
            let values = function(&Vec::from_iter(inputs))?;
            Ok(values
                .iter()
                .zip(outputs)
                .try_for_each(|(values, to)| host::upload(device, values, to))?)
        });
        parts.map(|part| part.retyped(elements.next().unwrap_or(Element::Float)))
    }

    /// Calls `kernel` in each pass, with this tensor and `others` in the device's memory. It must
    /// fill its `results`. Indices and truth values are `f32` there. No gradient flows through it,
    /// but see [`Self::with_gradients`].
    pub fn kernel<const N: usize>(
        &self,
        name: &'static str,
        others: &[&Self],
        results: [Outline; N],
        kernel: impl Fn(&Device, &[Span], [SpanMut; N]) -> Result<(), BoxError> + 'static,
    ) -> [Self; N] {
        self.recorder().kernels.push(Box::new(move |device, inputs, outputs| {
            kernel(device, inputs, outputs.try_into().map_err(|_| "a result is missing")?)
        }));
        let sizes = results.iter().map(|&(shape, element)| (elements(shape), element)).collect();
        let custom = Custom { name, kernel: self.recorder().kernels.len() - 1, results: sizes };
        self.record_parts(Operation::Custom(custom), &[&[self], others].concat(), results)
    }

    /// This loss, with gradients that a fused kernel has computed beside it. Each pair is a tensor and
    /// the loss's gradient for it, already multiplied by the [loss scale](Self::loss_scale).
    pub fn with_gradients(&self, gradients: &[(&Self, &Self)]) -> Self {
        let mut inputs = vec![self];
        for &(tensor, gradient) in gradients {
            self.require(
                self.elements() == 1 && tensor.shape() == gradient.shape(),
                &"with_gradients",
                || {
                    let (loss, tensor, gradient) = (self.shape(), tensor.shape(), gradient.shape());
                    format!("a loss of {loss:?} has no gradient of {gradient:?} for {tensor:?}")
                },
            );
            inputs.extend([tensor, gradient]);
        }
        self.record(
            Operation::KnownGradients(KnownGradients),
            &inputs,
            self.shape(),
            Element::Float,
        )
    }

    /// The number of [ranks](crate::Feed::with_ranks) that run this pass side by side.
    pub fn ranks(&self) -> usize {
        self.recorder().other_ranks + 1
    }

    /// The sum over all ranks, for a loss's normaliser. No gradient flows through it. Every rank must
    /// ask for the same sums, whatever its batch holds.
    pub fn sum_over_ranks(&self) -> Self {
        if self.ranks() == 1 {
            return self.detach();
        }
        self.record(Operation::SumOverRanks(SumOverRanks), &[self], self.shape(), Element::Float)
    }

    /// Records an operation with several results.
    pub(super) fn record_parts<const N: usize>(
        &self,
        operation: Operation,
        inputs: &[&Self],
        results: [Outline; N],
    ) -> [Self; N] {
        let whole = self.record(operation, inputs, &[], Element::Float);
        std::array::from_fn(|at| {
            self.record(Operation::Part(Part(at)), &[&whole], results[at].0, results[at].1)
        })
    }

    /// The gradients of a fused operation's first three inputs, given this one of its result.
    pub(super) fn fused_gradients(&self, backward: Operation, inputs: &[Self]) -> Gradients {
        let results = [0, 1, 2].map(|at| (inputs[at].shape(), inputs[at].element()));
        let inputs: Vec<_> = inputs.iter().chain([self]).collect();
        self.record_parts(backward, &inputs, results).map(Some).into()
    }
}

impl Primitive for Custom {
    fn lower(&self, node: &Node, to: &mut Lowering) -> Result<Lowered> {
        let inputs =
            node.inputs.iter().map(|&input| to.stored(input)).collect::<Result<Vec<_>>>()?;
        let results =
            Vec::from_iter(self.results.iter().map(|&(len, element)| to.allocate(element, len)));
        let (outputs, kernel) = (results.clone(), self.kernel);
        to.emit(Label::new(self.name, format!("{:?}", to.shape(node.inputs[0]))), move |frame| {
            let inputs =
                inputs.iter().map(|&input| frame.read(input)).collect::<Result<Vec<_>>>()?;
            let outputs =
                outputs.iter().map(|&output| frame.write(output)).collect::<Result<_>>()?;
            frame.call(|device, data| {
                data.kernels[kernel](device, &inputs, outputs).map_err(Error::Callback)
            })
        })?;
        Ok(Lowered::Parts(results))
    }
}

impl Primitive for Part {
    fn lower(&self, node: &Node, to: &mut Lowering) -> Result<Lowered> {
        let Lowered::Parts(parts) = to.state(node.inputs[0])? else {
            return Err(to.misplaced(node.inputs[0]));
        };
        Ok(parts[self.0].into())
    }
}

impl Primitive for KnownGradients {
    fn lower(&self, node: &Node, to: &mut Lowering) -> Result<Lowered> {
        Ok(to.formula(node.inputs[0])?.into())
    }

    fn gradients(&self, inputs: &[Tensor], _: &Tensor, grad: &Tensor) -> Gradients {
        let scale = grad.loss_scale();
        // Where this is the whole loss, the kernel's results are the gradients as they lie.
        let whole = scale.as_ref().map_or(Source::Number(1.0), |_| Source::LossScale);
        let factor = (grad.source() != Some(whole))
            .then(|| scale.map_or_else(|| grad.clone(), |scale| grad / scale).reshape(&[]));
        let scaled =
            |known: &Tensor| factor.as_ref().map_or_else(|| known.clone(), |factor| known * factor);
        let pairs = inputs[1..].chunks(2).flat_map(|pair| [Some(scaled(&pair[1])), None]);
        [None].into_iter().chain(pairs).collect()
    }
}

impl Primitive for SumOverRanks {
    fn lower(&self, node: &Node, to: &mut Lowering) -> Result<Lowered> {
        let sums = to.allocate_like(node);
        to.write(node.inputs[0], sums)?;
        to.all_reduce(sums)?;
        Ok(sums.into())
    }
}
