//! The fused update against PyTorch's trajectories and against its plain reference.

mod agreement;
mod pytorch;

use railkit_kernels::ops::{UpdateRule, UpdateTensor};
use railkit_kernels::{Device, Level};

/// The reference, and then each level of this processor.
fn devices() -> impl Iterator<Item = Device> {
    let tuned = Level::available().map(|level| Device::cpu_at(level, 2).unwrap());
    [Device::reference()].into_iter().chain(tuned)
}

#[derive(Clone, Debug, PartialEq)]
struct Tensor {
    value: Vec<f32>,
    first: Vec<f32>,
    second: Vec<f32>,
    /// Only under amsgrad.
    max_second: Option<Vec<f32>>,
    average: Vec<f32>,
}

impl Tensor {
    fn new(value: Vec<f32>) -> Self {
        let zeros = vec![0.0; value.len()];
        Self {
            average: value.clone(),
            first: zeros.clone(),
            second: zeros,
            max_second: None,
            value,
        }
    }

    fn amsgrad(self, is_on: bool) -> Self {
        Self { max_second: is_on.then(|| self.second.clone()), ..self }
    }

    fn lend<'a>(&'a mut self, rule: UpdateRule, gradient: Option<&'a [f32]>) -> UpdateTensor<'a> {
        let mut tensor = UpdateTensor::new(&mut self.value[..], rule);
        let moments = rule.algorithm.moments();
        tensor.gradient = gradient.map(Into::into);
        tensor.first_moment = (moments > 0).then_some((&mut self.first[..]).into());
        tensor.second_moment = (moments > 1).then_some((&mut self.second[..]).into());
        tensor.max_second_moment = self.max_second.as_deref_mut().map(Into::into);
        tensor.average = Some((&mut self.average[..]).into());
        tensor
    }
}

#[track_caller]
fn assert_close(actual: &[f32], expected: &[f32], what: &str) {
    assert_eq!(actual.len(), expected.len(), "{what}");
    for (index, (actual, expected)) in actual.iter().zip(expected).enumerate() {
        let close = (actual - expected).abs() <= 2e-6 * expected.abs().max(1.0);
        assert!(close, "{what}[{index}] is {actual}, not {expected}");
    }
}
