//! Before `-d auto` trusts a GPU, it takes one step of the model there and on the CPU.

use anyhow::{Context, ensure};
use railkit_kernels::ops::{Algorithm, Dims, Update, UpdateRule, UpdateStatus, UpdateTensor};
use railkit_kernels::{DType, Device};
use railkit_models::{Precision, Runtime, VisionTask};
use railkit_nn::{Feed, Input, Mode, Tensor};
use railkit_vision::{BBox, Batch, Normalization, Object, Pixels, Size, Target};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::device::allow_tf32;

const IMAGES: usize = 4;
const SIDE: u32 = 64;
/// A wrong kernel is off by far more. Rounding alone moves some inputs across a ReLU's bound.
const TOLERANCE: f64 = 0.1;
/// How much further than the CPU's `bf16` results the GPU's rounded ones may lie from the `f32` ones.
const BF16_ALLOWANCE: f64 = 3.0;

/// The losses and then each gradient, by name.
type Results = Vec<(String, Vec<f32>)>;

/// `build` makes the run's task, with the same random weights every time.
pub fn check(
    runtime: &Runtime,
    uses_tf32: bool,
    build: impl Fn(&Runtime) -> anyhow::Result<VisionTask>,
) -> anyhow::Result<()> {
    let (gpu, cpu, batch) = (&runtime.device, Device::cpu(0)?, batch());
    let step = |device: &Device, precision| {
        let mut runtime = runtime.clone().with_precision(precision);
        runtime.device = device.clone();
        step(&mut build(&runtime)?, &batch)
    };
    let mut expected = step(&cpu, Precision::F32)?;
    // Both get the same input, as Adam would turn the rounding of a tiny gradient into a sign.
    let gradient = expected.iter().map(|(_, values)| values.clone()).max_by_key(Vec::len);
    let updated = |device| {
        anyhow::Ok(("the update".into(), update(device, gradient.as_deref().unwrap_or(&[]))?))
    };
    expected.push(updated(&cpu)?);
    let rounds = uses_tf32 || runtime.precision != Precision::F32;
    let rounded = rounds.then(|| step(&cpu, Precision::Bf16)).transpose()?;
    let agrees = |rounded: Option<&Results>| {
        let mut actual = step(gpu, runtime.precision)?;
        actual.push(updated(gpu)?);
        compare(&actual, &expected, rounded)
    };
    let mut agreement = agrees(rounded.as_ref());
    // The allowance for rounding can be wide, and exact products need none.
    if uses_tf32 && runtime.precision == Precision::F32 {
        allow_tf32(gpu, false);
        agreement = agreement.and_then(|()| agrees(None));
        allow_tf32(gpu, true);
    }
    agreement.with_context(|| {
        format!("{gpu} failed its first step; use `-d cpu`, or `-d cuda` to skip this check")
    })
}

fn batch() -> Batch {
    let mut rng = ChaCha8Rng::seed_from_u64(0);
    let bytes = (0..IMAGES * (SIDE * SIDE * 3) as usize).map(|_| rng.random::<u8>()).collect();
    let targets = (0..IMAGES).map(|image| {
        let corner = 5.0 + 7.0 * image as f32;
        let object = Object::new(BBox::new(corner, 9.0, corner + 30.0, 44.0), 0);
        Target::new(vec![object], vec![(0, 1.0)])
    });
    let pixels = Pixels::U8(bytes, Normalization::IDENTITY.standardized([127.5; 3], [74.0; 3]));
    Batch::new(Size { width: SIDE, height: SIDE }, pixels, targets.collect())
}

/// The gradients are those of a fixed sum of the outputs. The criterion's own may rest on a matching,
/// which rounding decides while the weights are random. So it does the order of a detector's queries,
/// and the sum is therefore the same for any order.
fn step(task: &mut VisionTask, batch: &Batch) -> anyhow::Result<Results> {
    let device = task.network().device().clone();
    let mut results = vec![("the loss".to_owned(), device.download(task.gradients(batch)?)?)];
    let (dims, images) =
        (Dims::new(IMAGES, SIDE as usize, SIDE as usize, 3), batch.pixels.to_f32());
    let feed = Feed::new(dims, Input::Values(images[..].into())).with_random_keys(0..IMAGES as u64);
    let (trace, mut rng) =
        (task.network().trace(feed, Mode::Training)?, ChaCha8Rng::seed_from_u64(1));
    let sums = trace.outputs().iter().map(|output| {
        let factors = Vec::from_iter((0..output.size(-1)).map(|_| rng.random_range(-0.5..1.0)));
        (output * output.constant(&[factors.len()], factors)).sin().sum_all()
    });
    let sum = Tensor::stack(&Vec::from_iter(sums), 0).sum_all();
    task.network_mut().run(trace, &[sum])?.backward(false, &mut |_, _| Ok(()))?;
    for parameter in task.network_mut().lend()? {
        if let Some(gradient) = parameter.gradient {
            let name = format!("the gradient of {}", parameter.declaration.name);
            results.push((name, device.download(gradient)?));
        }
    }
    Ok(results)
}

/// Where one clipped AdamW step takes zeros.
fn update(device: &Device, gradient: &[f32]) -> anyhow::Result<Vec<f32>> {
    let zeros = |len| device.zeros(DType::F32, len);
    let len = gradient.len();
    let (mut value, mut first, mut second) = (zeros(len)?, zeros(len)?, zeros(len)?);
    let (gradient, mut steps) = (device.upload(gradient)?, zeros(1)?);
    let mut status = device.upload(&UpdateStatus::new(1.0).to_array())?;
    let rule = UpdateRule::new(Algorithm::AdamW { betas: [0.9, 0.999], eps: 1e-4 }, 1.0, 0.0);
    let mut tensor = UpdateTensor::new(&mut value, rule);
    tensor.gradient = Some(gradient.span());
    (tensor.first_moment, tensor.second_moment) = (Some(first.span_mut()), Some(second.span_mut()));
    let mut update = Update::new(vec![tensor], &mut steps, &mut status);
    update.max_norm = Some(0.01);
    device.run(update)?;
    Ok(device.download(&value)?)
}

/// `rounded` is what the CPU gets in `bf16`, if the GPU rounds too.
fn compare(actual: &Results, expected: &Results, rounded: Option<&Results>) -> anyhow::Result<()> {
    let distance = |a: &[f32], b: &[f32]| {
        a.iter().zip(b).map(|(a, b)| f64::from(a - b).powi(2)).sum::<f64>().sqrt()
    };
    let norm = |values: &[f32]| distance(values, &vec![0.0; values.len()]);
    // Some gradients are zero but for rounding, such as that of a shift which a later norm undoes.
    let mut norms: Vec<_> = expected.iter().map(|(_, values)| norm(values)).collect();
    norms.sort_by(f64::total_cmp);
    let negligible = 1e-2 * norms[norms.len() / 2];
    for (index, ((name, actual), (_, expected))) in actual.iter().zip(expected).enumerate() {
        let rounded = rounded.and_then(|all| all.get(index));
        let rounding = rounded.map_or(0.0, |(_, values)| distance(values, expected));
        let (error, size) = (distance(actual, expected), norm(expected).max(negligible));
        let percent = 100.0 * error / size;
        let agrees = error <= TOLERANCE * size + BF16_ALLOWANCE * rounding;
        ensure!(agrees, "{name} differs from the CPU's by {percent:.0}%");
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn results(gradient: [f32; 2]) -> Results {
        vec![("the loss".into(), vec![2.0]), ("the gradient".into(), gradient.into())]
    }

    #[test]
    fn rounding_passes_but_a_wrong_or_missing_value_does_not() {
        let verdict = |actual, rounded: Option<[f32; 2]>| {
            let outcome =
                compare(&results(actual), &results([3.0, 4.0]), rounded.map(results).as_ref());
            outcome.map_err(|error| error.to_string())
        };
        assert_eq!(verdict([3.01, 4.0], None), Ok(()));
        assert_eq!(
            verdict([3.0, 3.0], None).unwrap_err(),
            "the gradient differs from the CPU's by 20%"
        );
        assert_eq!(verdict([3.0, 3.0], Some([3.3, 4.0])), Ok(()));
        assert!(verdict([3.0, -4.0], Some([3.3, 4.0])).is_err());
        assert!(verdict([f32::NAN, 4.0], None).is_err());
    }
}
