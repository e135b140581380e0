use railkit_kernels::ops::{
    CenterBox, CenterGrid, CenterLoss, CenterTotals, CrossEntropy, Dims, Peaks,
};
use railkit_kernels::{Buffer, DType, Device, Result};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::harness::agree;

fn grid(dims: Dims) -> CenterGrid {
    CenterGrid { dims, stride: 4.0, unit: 16.0 }
}

fn labelled(corners: [f32; 4], class: usize, weight: f32) -> CenterBox {
    CenterBox { corners, class, weight }
}

/// The first image has no box. The others have boxes from far below a cell to beyond the frame,
/// of several weights, and two on one cell.
fn boxes(dims: Dims) -> Vec<Vec<CenterBox>> {
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    let mut random = |i: usize| {
        let [x, y] = [dims.w, dims.h].map(|cells| rng.random_range(-2.0..4.0 * cells as f32 + 2.0));
        let [w, h] = [(); 2].map(|()| rng.random_range(-4.0_f32..5.0).exp());
        labelled([x - w, y - h, x + w, y + h], i % dims.c, [1.0, 0.3, 1.0, 0.0][i % 4])
    };
    let twins = [0.4, 0.6].map(|weight| labelled([0.0, 0.0, 7.0 + weight, 7.0], 0, weight));
    let image = |n: usize| {
        if n == 0 { Vec::new() } else { (0..12).map(&mut random).chain(twins).collect() }
    };
    (0..dims.n).map(image).collect()
}

/// The totals, the losses and the two gradients.
fn center_loss(
    device: &Device,
    dims: Dims,
    boxes: &[Vec<CenterBox>],
    [logits, sides]: [&Buffer; 2],
) -> Result<Vec<Buffer>> {
    let (grid, scale) = (grid(dims), device.upload(&[8.0_f32])?);
    let boxes = device.upload(&grid.table(boxes, 0.09)?)?;
    let (mut totals, mut losses) = (device.zeros(DType::F32, 2)?, device.zeros(DType::F32, 3)?);
    let mut grads =
        [device.zeros(logits.dtype(), logits.len())?, device.zeros(sides.dtype(), sides.len())?];
    let [mut grad_logits, mut grad_sides] = grads.each_mut().map(Buffer::span_mut);
    // Stale values must not survive.
    device.copy(logits, grad_logits.reborrow())?;
    device.copy(sides, grad_sides.reborrow())?;
    device.run(CenterTotals { grid, boxes: boxes.span(), totals: totals.span_mut() })?;
    device.run(CenterLoss {
        grid,
        boxes: boxes.span(),
        totals: totals.span(),
        ranks: 1,
        focal_weight: 1.0,
        box_weight: 5.0,
        scale: Some(scale.span()),
        logits: logits.span(),
        sides: sides.span(),
        losses: losses.span_mut(),
        grad_logits,
        grad_sides,
    })?;
    Ok([totals, losses].into_iter().chain(grads).collect())
}

/// [`center_loss`] of `f32` values on the host.
fn on_host(
    device: &Device,
    dims: Dims,
    boxes: &[Vec<CenterBox>],
    inputs: &[Vec<f32>; 2],
) -> Vec<Vec<f32>> {
    let inputs = inputs.each_ref().map(|values| device.upload(values).unwrap());
    let results = center_loss(device, dims, boxes, inputs.each_ref()).unwrap();
    results.iter().map(|result| device.download(result).unwrap()).collect()
}

fn wavy(len: usize) -> Vec<f32> {
    (0..len).map(|i| (i as f32 * 1.7).sin() * 1.5 - 0.5).collect()
}

#[test]
fn center_losses() {
    for dims in [Dims::new(1, 1, 1, 1), Dims::new(3, 19, 23, 3), Dims::new(2, 9, 5, 80)] {
        agree(&format!("{dims}"), |case| {
            let (logits, sides) = (case.maps(dims), case.maps(Dims { c: 4, ..dims }));
            center_loss(&case.device, dims, &boxes(dims), [&logits, &sides])
        });
    }
}

#[test]
fn center_gradients_match_finite_differences() {
    let (device, dims) = (Device::reference(), Dims::new(2, 5, 6, 2));
    let (boxes, inputs) = (boxes(dims), [wavy(dims.elements()), wavy(4 * dims.pixels())]);
    let exact = on_host(&device, dims, &boxes, &inputs);
    for input in 0..2 {
        assert!(exact[2 + input].iter().filter(|slope| slope.abs() > 0.05).count() > 10);
        for (at, exact) in exact[2 + input].iter().enumerate() {
            let [above, below] = [2e-3, -2e-3].map(|step| {
                let mut inputs = inputs.clone();
                inputs[input][at] += step;
                on_host(&device, dims, &boxes, &inputs)[1][1 + input]
            });
            let (exact, estimate) = (exact / 8.0, (above - below) / 4e-3);
            assert!(
                (exact - estimate).abs() < 4e-4,
                "input {input}[{at}]: {exact}, not {estimate}"
            );
        }
    }
}

#[test]
fn extreme_outputs_stay_finite_and_nan_shows() {
    let dims = Dims::new(2, 5, 6, 2);
    for device in [Device::reference(), Device::cpu(1).unwrap()] {
        for value in [-1e4, -90.0, 90.0, 1e4, f32::NAN] {
            let inputs = [vec![value; dims.elements()], vec![value; 4 * dims.pixels()]];
            for result in &on_host(&device, dims, &boxes(dims), &inputs)[1..] {
                assert_eq!(
                    result.iter().all(|x| x.is_finite()),
                    !value.is_nan(),
                    "{value} on {device}"
                );
            }
        }
    }
}

#[test]
fn a_crowd_costs_nothing_for_its_own_class_only() {
    let dims = Dims::new(1, 2, 2, 2);
    let crowd = [vec![labelled([0.0, 0.0, 4.0, 8.0], 1, 0.0)]];
    let results = on_host(&Device::cpu(1).unwrap(), dims, &crowd, &[vec![1.0; 8], vec![0.0; 16]]);
    let free: Vec<_> = (0..8).filter(|&at| results[2][at] == 0.0).collect();
    assert_eq!((free, &results[0][..], results[1][2]), (vec![1, 5], &[0.0, 0.0][..], 0.0));
}

#[test]
fn tables_refuse_unknown_classes_and_broken_boxes() {
    let table = |labelled| grid(Dims::new(1, 2, 2, 3)).table(&[vec![labelled]], 0.09);
    let error = table(labelled([0.0, 0.0, 4.0, 4.0], 3, 1.0)).unwrap_err().to_string();
    assert!(error.contains("class: 3") && error.contains("3 classes"), "{error}");
    assert!(table(labelled([0.0, f32::NAN, 4.0, 4.0], 0, 1.0)).is_err());
    assert_eq!(table(labelled([4.0, 0.0, 4.0, 4.0], 0, 1.0)).unwrap(), [0.0, 0.0]);
}

fn cross_entropy(
    device: &Device,
    logits: &Buffer,
    classes: usize,
    smoothing: f32,
) -> Result<Vec<Buffer>> {
    let label = |i: usize| [0.7, 0.0, 0.0, 0.3, 0.0][i % 5] / classes as f32 * 5.0;
    let labels = device.upload(&(0..logits.len()).map(label).collect::<Vec<_>>())?;
    let (mut loss, mut grad) =
        (device.zeros(DType::F32, 1)?, device.zeros(logits.dtype(), logits.len())?);
    let scale = device.upload(&[8.0_f32])?;
    device.run(CrossEntropy {
        classes,
        logits: logits.span(),
        labels: labels.span(),
        smoothing,
        scale: Some(scale.span()),
        loss: loss.span_mut(),
        grad_logits: grad.span_mut(),
    })?;
    Ok(vec![loss, grad])
}

#[test]
fn cross_entropies() {
    for (rows, classes, smoothing) in [(1, 2, 0.0), (7, 19, 0.1), (37, 1001, 0.2)] {
        agree(&format!("{rows} x {classes}"), |case| {
            let logits = case.maps(Dims::new(rows, 1, 1, classes));
            cross_entropy(&case.device, &logits, classes, smoothing)
        });
    }
}

#[test]
fn cross_entropy_gradient_matches_finite_differences() {
    let device = Device::reference();
    let run = |logits: &[f32], result: usize| -> Vec<f32> {
        let results = cross_entropy(&device, &device.upload(logits).unwrap(), 4, 0.1).unwrap();
        device.download(&results[result]).unwrap()
    };
    for (at, exact) in run(&wavy(12), 1).into_iter().enumerate() {
        let [above, below] = [1e-2, -1e-2].map(|step| {
            let mut logits = wavy(12);
            logits[at] += step;
            run(&logits, 0)[0]
        });
        assert!((exact / 8.0 - (above - below) / 2e-2).abs() < 1e-4, "logit {at}");
    }
}

#[test]
fn peaks() {
    for (dims, count) in
        [(Dims::new(1, 1, 1, 1), 3), (Dims::new(3, 7, 9, 3), 100), (Dims::new(2, 31, 37, 80), 17)]
    {
        agree(&format!("{dims}"), |case| {
            let (logits, sides) = (case.maps(dims), case.maps(Dims { c: 4, ..dims }));
            let mut rows = case.floats(dims.n * count * Peaks::ROW);
            let (grid, logits, sides) = (grid(dims), logits.span(), sides.span());
            case.device.run(Peaks { grid, logits, sides, count, output: rows.span_mut() })?;
            // Each column is compared on its own scale.
            let rows = case.device.download::<f32>(&rows)?;
            let column =
                |i: usize| rows[i..].iter().step_by(Peaks::ROW).copied().collect::<Vec<_>>();
            (0..Peaks::ROW).map(|i| case.device.upload(&column(i))).collect()
        });
    }
}

#[test]
fn a_peak_has_its_cells_box() {
    let (logits, sides) = ([-1.0, 0.0, -2.0, f32::NAN], [0.0, 0.0, 0.0, 2.0_f32.ln()].repeat(4));
    let (grid, mut rows) = (grid(Dims::new(1, 2, 2, 1)), [9.0_f32; 12]);
    let (logits, sides, output) = (logits[..].into(), sides[..].into(), (&mut rows[..]).into());
    Device::cpu(1).unwrap().run(Peaks { grid, logits, sides, count: 2, output }).unwrap();
    assert_eq!(rows, [-10.0, -14.0, 22.0, 34.0, 0.0, 0.5, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0]);
}
