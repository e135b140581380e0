use railkit_kernels::ops::{
    AveragePool, AveragePoolBackward, Dims, MaxPool, MaxPoolBackward, Upsample, UpsampleBackward,
    Window,
};
use railkit_kernels::{DType, Device, Level};

use crate::harness::agree;

const SIZES: [Dims; 4] = [
    Dims::new(1, 5, 5, 1),
    Dims::new(2, 19, 71, 19),
    Dims::new(2, 6, 7, 133),
    Dims::new(3, 9, 5, 24),
];

#[test]
fn max_pool() {
    let windows = [(3, 2, 1), (2, 2, 0), (3, 1, 1), (5, 3, 2), (2, 3, 0), (1, 2, 0), (4, 2, 3)];
    for variant in 0..28 {
        let (dims, (size, stride, padding)) = (SIZES[variant / 7], windows[variant % 7]);
        let window = Window::new(size, stride, padding);
        agree(&format!("{dims}, {window:?}"), |case| {
            let (input, mut gradient) = (case.operands(dims), case.gradient(dims));
            let [mut output, grad] = [(); 2].map(|()| case.maps(window.output(dims)));
            let mut winners = case.device.zeros(DType::U8, output.len())?;
            let (input, target) = (input.get(variant), Some(winners.span_mut()));
            case.device.run(MaxPool {
                dims,
                window,
                input,
                output: output.span_mut(),
                winners: target,
            })?;
            let (grad_output, grad_input) = (grad.span(), gradient.get(variant));
            case.device.run(MaxPoolBackward {
                dims,
                window,
                winners: winners.span(),
                grad_output,
                grad_input,
            })?;
            Ok(gradient.results().into_iter().chain([output, winners]).collect())
        });
    }
}

#[test]
fn padding_does_not_win_against_minus_infinity() {
    let (dims, window) = (Dims::new(1, 9, 40, 3), Window::new(5, 1, 3));
    let input = vec![f32::NEG_INFINITY; dims.elements()];
    let winners = |device: Device| {
        let len = window.output(dims).elements();
        let (mut output, mut taps) = (vec![0.0f32; len], vec![0u8; len]);
        let (output, winners) = ((&mut output[..]).into(), Some((&mut taps[..]).into()));
        device.run(MaxPool { dims, window, input: input[..].into(), output, winners }).unwrap();
        taps
    };
    let expected = winners(Device::reference());
    assert_eq!(expected[0], 3 * 5 + 3);
    for level in Level::available() {
        assert!(winners(Device::cpu_at(level, 1).unwrap()) == expected, "{level}");
    }
}

#[test]
fn average_pool() {
    for variant in 0..8 {
        let dims = SIZES[variant / 2];
        agree(&format!("variant {variant}"), |case| {
            let (input, mut gradient) = (case.operands(dims), case.gradient(dims));
            let [mut output, grad] = [(); 2].map(|()| case.maps(Dims { h: 1, w: 1, ..dims }));
            case.device.run(AveragePool {
                dims,
                input: input.get(variant),
                output: output.span_mut(),
            })?;
            let grad_input = gradient.get(variant);
            case.device.run(AveragePoolBackward { dims, grad_output: grad.span(), grad_input })?;
            Ok(gradient.results().into_iter().chain([output]).collect())
        });
    }
}

#[test]
fn upsample() {
    for variant in 0..8 {
        let from = SIZES[variant / 2];
        let to = Dims { h: 2 * from.h - variant % 2, w: 2 * from.w + variant % 3, ..from };
        agree(&format!("{from} to {to}"), |case| {
            let (input, lateral, mut gradient) =
                (case.operands(from), case.operands(to), case.gradient(from));
            let [mut output, grad] = [(); 2].map(|()| case.maps(to));
            let (input, lateral) =
                (input.get(variant), (variant % 4 > 0).then(|| lateral.get(variant + 1)));
            case.device.run(Upsample { from, to, input, lateral, output: output.span_mut() })?;
            let grad_input = gradient.get(variant);
            case.device.run(UpsampleBackward { from, to, grad_output: grad.span(), grad_input })?;
            Ok(gradient.results().into_iter().chain([output]).collect())
        });
    }
}
