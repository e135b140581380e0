use std::collections::BTreeMap;

use bytemuck::cast_slice;

use crate::{Checkpoint, DType, Error, Result, Rules, Tensor, Weights, convert, is_batch_counter};

/// The mean of checkpoints of one model, each first [converted](convert) by `rules`. One is in memory at a time.
///
/// Floats are summed in `f64` and keep their type. Other tensors, [counters](is_batch_counter) and the metadata are the last one's.
pub fn average(checkpoints: &[Checkpoint], rules: &Rules) -> Result<Weights> {
    let mut sums: BTreeMap<String, Vec<f64>> = BTreeMap::new();
    let mut first_shapes = None;
    let mut last = Weights::default();
    for checkpoint in checkpoints {
        drop(last);
        last = convert(checkpoint, rules)?;
        let compared = || last.tensors.iter().filter(|(name, _)| !is_batch_counter(name));
        let shapes: BTreeMap<_, _> = compared()
            .map(|(name, tensor)| {
                (name.clone(), (tensor.shape().to_vec(), tensor.dtype().is_float()))
            })
            .collect();
        let first = first_shapes.get_or_insert_with(|| shapes.clone());
        if let Some(name) =
            first.keys().chain(shapes.keys()).find(|&name| first.get(name) != shapes.get(name))
        {
            return Err(Error::Unlike {
                first: checkpoints[0].path().into(),
                second: checkpoint.path().into(),
                name: name.clone(),
            });
        }
        for (name, tensor) in compared().filter(|(_, tensor)| tensor.dtype().is_float()) {
            let wide = tensor.cast(DType::F64)?;
            let values: &[f64] = cast_slice(wide.bytes());
            let sum = sums.entry(name.clone()).or_insert_with(|| vec![0.0; values.len()]);
            sum.iter_mut().zip(values).for_each(|(sum, value)| *sum += value);
        }
    }
    for (name, tensor) in &mut last.tensors {
        if let Some(mut mean) = sums.remove(name) {
            mean.iter_mut().for_each(|sum| *sum /= checkpoints.len() as f64);
            *tensor =
                Tensor::new(DType::F64, tensor.shape(), cast_slice(&mean))?.cast(tensor.dtype())?;
        }
    }
    Ok(last)
}
