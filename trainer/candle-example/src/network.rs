//! A small candle network, and the two traits through which railkit trains it.

use std::collections::BTreeMap;

use candle_core::{DType, Device, Storage, Tensor, Var};
use railkit_trainer::{BoxError, Model, Parameter, Step, Task, kernels};

use crate::colours::Batch;
use crate::in_place::with_values;

const SHAPES: [(&str, &[usize]); 7] = [
    ("backbone.conv.weight", &[4, 3, 3, 3]),
    ("backbone.norm.weight", &[4]),
    ("backbone.norm.bias", &[4]),
    ("encoder.proj.weight", &[6, 4]),
    ("encoder.proj.bias", &[6]),
    ("head.weight", &[3, 6]),
    ("head.bias", &[3]),
];

pub struct Network {
    variables: BTreeMap<&'static str, Var>,
    /// Contiguous, and in the order of `variables`.
    gradients: Vec<Tensor>,
    updates_on: kernels::Device,
}

impl Network {
    pub fn new() -> Result<Self, BoxError> {
        let zeros = |(name, shape)| Ok((name, Var::zeros(shape, DType::F32, &Device::Cpu)?));
        let variables = SHAPES.into_iter().map(zeros).collect::<Result<_, BoxError>>()?;
        Ok(Self { variables, gradients: Vec::new(), updates_on: kernels::Device::cpu(0)? })
    }

    fn logits(&self, pictures: &Tensor) -> candle_core::Result<Tensor> {
        let get = |layer, kind| self.variables[format!("{layer}.{kind}").as_str()].as_tensor();
        let linear = |x: Tensor, layer| {
            x.matmul(&get(layer, "weight").t()?)?.broadcast_add(get(layer, "bias"))
        };
        let x = pictures.conv2d(get("backbone.conv", "weight"), 0, 1, 1, 1)?.mean((2, 3))?;
        let x = x.broadcast_mul(get("backbone.norm", "weight"))?;
        let x = x.broadcast_add(get("backbone.norm", "bias"))?;
        linear(linear(x, "encoder.proj")?.tanh()?, "head")
    }

    pub fn accuracy(&self, (pictures, classes): &Batch) -> candle_core::Result<f64> {
        let is_right = self.logits(pictures)?.argmax(1)?.eq(classes)?;
        is_right.to_dtype(DType::F64)?.mean_all()?.to_scalar()
    }
}

impl Model for Network {
    fn device(&self) -> kernels::Device {
        self.updates_on.clone()
    }

    fn lend(&mut self, borrower: &mut dyn FnMut(&mut [Parameter])) -> Result<(), BoxError> {
        let gradients: Vec<_> = self.gradients.iter().map(Tensor::storage_and_layout).collect();
        let gradient = |index: usize| match &*gradients.get(index)?.0 {
            Storage::Cpu(values) => Some(values.as_slice::<f32>().ok()?.into()),
            _ => None,
        };
        let variables: Vec<_> = self.variables.values().collect();
        Ok(with_values(&variables, Vec::new(), &mut |values| {
            let tensors = self.variables.iter().zip(values).enumerate();
            let parameters = tensors.map(|(index, ((name, variable), values))| {
                Parameter::new(name, variable.dims(), values).with_gradient(gradient(index))
            });
            borrower(&mut parameters.collect::<Vec<_>>());
        })?)
    }
}

impl Task for Network {
    type Batch = Batch;

    fn train_step(&mut self, (pictures, classes): Batch, step: &Step) -> Result<(), BoxError> {
        let logits = self.logits(&pictures)?;
        let of_class = logits.gather(&classes.unsqueeze(1)?, 1)?.squeeze(1)?;
        let loss = (logits.log_sum_exp(1)? - of_class)?.mean_all()?;
        step.record_value("loss", loss.to_scalar()?);

        let computed = loss.backward()?;
        let earlier = std::mem::take(&mut self.gradients);
        for (index, variable) in self.variables.values().enumerate() {
            let gradient = computed.get(variable).ok_or("a variable is not used")?.detach();
            self.gradients.push(match step.accumulates() {
                true => (gradient.contiguous()? + &earlier[index])?,
                false => gradient.force_contiguous()?,
            });
        }
        Ok(())
    }
}
