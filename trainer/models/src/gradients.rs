//! A task's forward and backward pass on one batch.

use railkit_collective::{BoxError, Collective, SingleProcess};
use railkit_kernels::ops::Convert;
use railkit_kernels::{DType, Span, SpanMut};
use railkit_nn::{Element, Mode};
use railkit_vision::Batch;

use crate::task::feed;
use crate::{Error, Result, TrainingStep, VisionTask};

/// What a training step says about its backward pass.
pub(crate) struct Backward<'a> {
    pub collective: &'a dyn Collective,
    pub loss_scale: Option<Span<'a>>,
    pub accumulates: bool,
    /// The batch's index within its run.
    pub batch_index: u64,
    pub gradient_ready: &'a dyn Fn(usize, Span<'_>) -> Result<(), BoxError>,
}

impl VisionTask {
    /// One forward and backward pass outside a trainer, which leaves the gradients with the network.
    /// Returns the values of the [loss's terms](crate::Criterion::loss), on the device.
    pub fn gradients(&mut self, batch: &Batch) -> Result<Span<'_>> {
        let backward = Backward {
            collective: &SingleProcess::default(),
            loss_scale: None,
            accumulates: false,
            batch_index: 0,
            gradient_ready: &|_, _| Ok(()),
        };
        self.differentiate(batch, backward)?;
        Ok(self.terms.span())
    }

    /// Returns the names of the loss's terms, whose values it leaves in `terms`.
    pub(crate) fn differentiate(
        &mut self,
        batch: &Batch,
        backward: Backward,
    ) -> Result<Vec<String>> {
        let Backward { collective, loss_scale, accumulates, batch_index, gradient_ready } =
            backward;
        let Some(criterion) = &self.criterion else {
            return Err(Error::Mismatch("the model was built without a criterion".into()));
        };
        let all_reduce = |sums: SpanMut| collective.all_reduce(sums);
        // An image's key depends neither on its rank nor on its place in the batch.
        let key = |index: usize| {
            [batch_index, index as u64]
                .into_iter()
                .fold(mix(self.seed), |key, part| mix(key ^ part))
        };
        let keys = Vec::from_iter(batch.images.iter().map(|image| key(image.index)));
        let random = |image: usize, n: usize| {
            (mix(keys[image] ^ mix(n as u64)) >> 40) as f32 / (1 << 24) as f32
        };
        let inputs =
            self.architecture().training_inputs(&TrainingStep::new(batch, collective, &random))?;
        let feed = (inputs.into_iter())
            .fold(feed(batch), |feed, (name, shape, values)| feed.with_input(name, &shape, values))
            .with_random_keys(keys)
            .with_loss_scale(loss_scale)
            .with_ranks(collective.ranks().world_size, &all_reduce)
            .with_synchronised_norms(self.sync_bn);
        let trace = self.network.trace(feed, Mode::Training)?;
        let (names, terms): (Vec<_>, Vec<_>) =
            criterion.loss(trace.outputs(), batch)?.into_iter().unzip();
        let terms: Vec<_> =
            terms.iter().map(|term| term.cast(Element::Float).reshape(&[])).collect();

        let device = self.network.device().clone();
        if self.terms.len() != terms.len() {
            self.terms = device.zeros(DType::F32, terms.len())?;
        }
        let pass = self.network.run(trace, &terms)?;
        for (at, term) in pass.outputs()?.into_iter().enumerate() {
            let output = self.terms.span_mut().slice(at..at + 1)?;
            device.run(Convert { input: term.values, output, accumulate: false })?;
        }
        pass.backward(accumulates, &mut |index, gradient| gradient_ready(index, gradient))?;
        Ok(names)
    }
}

/// SplitMix64's step, in which every bit of the input reaches every bit of the output.
fn mix(bits: u64) -> u64 {
    let bits = bits.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}
