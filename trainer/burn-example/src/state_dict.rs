//! Any burn module's parameters under PyTorch's names and in its layouts, so that upstream's
//! checkpoints and group patterns fit as they are.

use burn::module::{Module, ModuleMapper, ModuleVisitor, Param, ParamId};
use burn::tensor::{Tensor, TensorData};
use railkit_checkpoint::Weights;
use railkit_sampler::BoxError;

pub struct Entry {
    pub name: String,
    pub id: ParamId,
    pub tensor: railkit_checkpoint::Tensor,
}

/// A copy of each parameter, in the module's order.
pub fn entries(module: &impl Module) -> Result<Vec<Entry>, BoxError> {
    let mut export = Export::default();
    module.visit(&mut export);
    export.entries.into_iter().collect()
}

pub fn export(module: &impl Module) -> Result<Weights, BoxError> {
    let tensors = entries(module)?.into_iter().map(|entry| (entry.name, entry.tensor));
    Ok(Weights { tensors: tensors.collect(), ..Weights::default() })
}

/// Parameters that `weights` lacks keep their values.
///
/// burn keys an optimiser's state by ids that it draws at random. This numbers the parameters
/// instead, so that a saved state finds them again in another process.
pub fn import<M: Module>(module: M, weights: &Weights) -> Result<M, BoxError> {
    let values = entries(&module)?.into_iter().map(|Entry { name, tensor: own, .. }| {
        let tensor = weights.tensors.get(&name).unwrap_or(&own);
        if tensor.shape() != own.shape() {
            return Err(format!("{name} is {:?}, not {:?}", tensor.shape(), own.shape()).into());
        }
        Ok(TensorData::new(tensor.to_f32()?, tensor.shape().to_vec()))
    });
    let values = values.collect::<Result<_, BoxError>>()?;
    Ok(module.map(&mut Import { path: Path::default(), values, next: 0 }))
}

/// The fields from the root to a parameter, each with the type that holds it.
#[derive(Default)]
struct Path(Vec<(String, String)>);

impl Path {
    fn name(&self) -> String {
        let fields = self.0.iter().map(|(field, _)| match field.as_str() {
            "gamma" => "weight",
            "beta" => "bias",
            field => field,
        });
        fields.collect::<Vec<_>>().join(".")
    }

    /// burn's `Linear` keeps its weight as inputs x outputs, and PyTorch's the other way round.
    fn swap_layout<const D: usize>(&self, tensor: Tensor<D>) -> Tensor<D> {
        let is_linear = self.0.last().is_some_and(|(_, holder)| holder == "Struct:Linear");
        if is_linear && D == 2 { tensor.transpose() } else { tensor }
    }
}

#[derive(Default)]
struct Export {
    path: Path,
    entries: Vec<Result<Entry, BoxError>>,
}

impl ModuleVisitor for Export {
    fn enter_module(&mut self, field: &str, holder: &str) {
        self.path.0.push((field.into(), holder.into()));
    }

    fn exit_module(&mut self, _: &str, _: &str) {
        self.path.0.pop();
    }

    fn visit_float<const D: usize>(&mut self, parameter: &Param<Tensor<D>>) {
        let value = self.path.swap_layout(parameter.val());
        let copy = || {
            let tensor =
                railkit_checkpoint::Tensor::from_f32(value.dims(), &value.try_to_vec_as()?)?;
            Ok(Entry { name: self.path.name(), id: parameter.id, tensor })
        };
        self.entries.push(copy());
    }
}

struct Import {
    path: Path,
    values: Vec<TensorData>,
    next: usize,
}

impl ModuleMapper for Import {
    fn enter_module(&mut self, field: &str, holder: &str) {
        self.path.0.push((field.into(), holder.into()));
    }

    fn exit_module(&mut self, _: &str, _: &str) {
        self.path.0.pop();
    }

    fn map_float<const D: usize>(&mut self, parameter: Param<Tensor<D>>) -> Param<Tensor<D>> {
        let device = parameter.lazy_device();
        let stored = Tensor::<D>::from_data(self.values[self.next].clone(), &device);
        // A copy, since burn sums over a transposed view in another order than over trained weights.
        let value = Tensor::from_data(self.path.swap_layout(stored).into_data(), &device);
        self.next += 1;
        parameter.transform_for_load(value, ParamId::from(self.next as u64))
    }
}
