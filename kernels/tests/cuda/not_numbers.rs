//! NaN must show wherever the reference shows it, or a step that diverges would not be skipped.

use railkit_kernels::ops::{
    Activation, CenterBox, CenterGrid, CenterLoss, Combine, ConvForward, ConvShape, CrossEntropy,
    Dims, MaxPool, Peaks, Window,
};
use railkit_kernels::{DType, Device, Result};

use crate::{assert_close, coarse, download, gpu, upload};

const DIMS: Dims = Dims::new(1, 4, 4, 4);

/// The results of operations on maps that hold one NaN.
fn results(device: &Device, dtype: DType) -> Result<Vec<Vec<f32>>> {
    let mut values = coarse(0, DIMS.elements());
    values[21] = f32::NAN;
    let (maps, weights) = (upload(device, dtype, &values), device.upload(&coarse(1, 16))?);
    let [mut clamped, mut pooled, mut convolved, mut a, mut b] =
        [64; 5].map(|len| device.zeros(dtype, len).unwrap());
    let [mut losses, mut loss, mut peaks] =
        [3, 1, 60].map(|len| device.zeros(DType::F32, len).unwrap());
    let (input, logits) = (maps.span().into(), maps.span());

    let (activation, output) = (Activation::Relu6, clamped.span_mut());
    device.run(Combine { dims: DIMS, input, residual: None, activation, output })?;
    let (window, output) = (Window::new(3, 1, 1), pooled.span_mut());
    device.run(MaxPool { dims: DIMS, window, input, output, winners: None })?;
    device.run(ConvForward::new(ConvShape::new(DIMS, 4, 1), input, &weights, &mut convolved))?;

    let (grid, sides) =
        (CenterGrid { dims: DIMS, stride: 4.0, unit: 4.0 }, upload(device, dtype, &[0.0; 64]));
    let labelled = CenterBox { corners: [1.0, 1.0, 12.0, 9.0], class: 0, weight: 1.0 };
    let (boxes, totals) =
        (device.upload(&grid.table(&[vec![labelled]], 0.1)?)?, device.upload(&[1.0f32; 2])?);
    device.run(CenterLoss {
        grid,
        boxes: boxes.span(),
        totals: totals.span(),
        ranks: 1,
        focal_weight: 1.0,
        box_weight: 1.0,
        scale: None,
        logits,
        sides: sides.span(),
        losses: losses.span_mut(),
        grad_logits: a.span_mut(),
        grad_sides: b.span_mut(),
    })?;
    device.run(Peaks { grid, logits, sides: sides.span(), count: 10, output: peaks.span_mut() })?;
    let labels = device.upload(&[0.25f32; 64])?;
    let (labels, grad_logits) = (labels.span(), b.span_mut());
    device.run(CrossEntropy {
        classes: 4,
        logits,
        labels,
        smoothing: 0.0,
        scale: None,
        loss: loss.span_mut(),
        grad_logits,
    })?;
    let all = [clamped, pooled, convolved, a, b, losses, loss, peaks];
    Ok(all.iter().map(|buffer| download(device, buffer)).collect())
}

#[test]
#[ignore = "needs a GPU"]
fn nan_spreads_exactly_as_in_the_reference() {
    for (dtype, tolerance) in [(DType::F32, 1e-5), (DType::Bf16, 1e-2)] {
        let [expected, actual] =
            [Device::reference(), gpu()].map(|device| results(&device, dtype).unwrap());
        for (index, (actual, expected)) in actual.iter().zip(&expected).enumerate() {
            assert_close(&format!("{dtype} result {index}"), actual, expected, tolerance);
        }
    }
}
