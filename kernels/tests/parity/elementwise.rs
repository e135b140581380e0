use railkit_kernels::ops::{ClampBackward, Combine, Convert, Dims, NormalisePixels, Zero};
use railkit_kernels::{Device, Level, bf16};

use crate::harness::{ACTIVATIONS, agree};

const SIZES: [Dims; 3] =
    [Dims::new(1, 1, 1, 3), Dims::new(2, 29, 31, 21), Dims::new(1, 2, 3, 2052)];

#[test]
fn combine() {
    for variant in 0..12 {
        let (dims, activation) = (SIZES[variant / 4], ACTIVATIONS[variant % 3]);
        agree(&format!("variant {variant}"), |case| {
            let (input, residual, mut output) =
                (case.operands(dims), case.operands(dims), case.maps(dims));
            let (input, residual) =
                (input.get(variant), (variant % 4 > 0).then(|| residual.get(variant % 4)));
            case.device.run(Combine {
                dims,
                input,
                residual,
                activation,
                output: output.span_mut(),
            })?;
            Ok(vec![output])
        });
    }
}

#[test]
fn flat_operations() {
    for (dims, activation) in SIZES.into_iter().zip(ACTIVATIONS.into_iter().rev()) {
        agree(&dims.to_string(), |case| {
            let (input, floats, bytes) =
                (case.maps(dims), case.floats(dims.elements()), case.bytes(dims.elements()));
            let [mut grad, mut narrowed, mut zeroed, mut image] = [(); 4].map(|()| case.maps(dims));
            let (mut widened, device) = (case.floats(dims.elements()), &case.device);
            device.run(ClampBackward {
                activation,
                output: input.span(),
                grad: grad.span_mut(),
            })?;
            device.run(Convert {
                input: floats.span(),
                output: narrowed.span_mut(),
                accumulate: false,
            })?;
            device.run(Convert {
                input: input.span(),
                output: widened.span_mut(),
                accumulate: true,
            })?;
            device.run(Zero(zeroed.span_mut()))?;
            let (scale, shift) = ([0.01, 0.02, 0.03], [-1.0, -2.0, -4.0]);
            device.run(NormalisePixels {
                pixels: bytes.span(),
                scale,
                shift,
                output: image.span_mut(),
            })?;
            Ok(vec![grad, narrowed, widened, zeroed, image])
        });
    }
}

#[test]
fn bf16_rounds_to_even_and_keeps_nan() {
    let bits =
        [0x3f80_8000, 0x3f81_8000, 0x3f80_8001, 0x7f7f_ffff, 0xff80_0000, 0x7fff_ffff, 0xffff_ffff];
    let input = bits.map(f32::from_bits);
    for level in Level::available() {
        let mut output = [bf16::ZERO; 7];
        let convert = Convert {
            input: input[..].into(),
            output: (&mut output[..]).into(),
            accumulate: false,
        };
        Device::cpu_at(level, 1).unwrap().run(convert).unwrap();
        assert_eq!(
            output.map(bf16::to_bits)[..5],
            [0x3f80, 0x3f82, 0x3f81, 0x7f80, 0xff80],
            "{level}"
        );
        assert!(output[5].is_nan() && output[6].is_nan(), "{level}");
    }
}

#[test]
fn activations_do_not_hide_nan() {
    for level in Level::available() {
        let (input, mut output) = ([f32::NAN, -1.0, 7.0], [0.0f32; 3]);
        let combine = Combine {
            dims: SIZES[0],
            input: input[..].into(),
            residual: None,
            activation: ACTIVATIONS[0],
            output: (&mut output[..]).into(),
        };
        Device::cpu_at(level, 1).unwrap().run(combine).unwrap();
        assert!(output[0].is_nan() && output[1..] == [0.0, 6.0], "{level}: {output:?}");
    }
}
