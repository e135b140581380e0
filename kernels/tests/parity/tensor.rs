//! The operations on tensors of any rank, on axes of 0 and 1 and sizes off the vector width.

use railkit_kernels::ops::{
    Attention, AttentionBackward, AttentionInputs, AttentionMask, AttentionShape, Axis, Binary,
    DeformableSample, DeformableSampleBackward, Dims, Elements, Gather, GatherShape, LayerNorm,
    LayerNormBackward, MatMul, MatMulShape, Pointwise, Reduce, Reduction, SamplingInputs,
    SamplingLevel, SamplingShape, ScatterAdd, Strided, Term, TopK, Unary,
};
use railkit_kernels::{Buffer, Device, Level};

use crate::harness::{Case, agree};

fn values(case: &mut Case, len: usize) -> Buffer {
    case.maps(Dims::new(1, 1, 1, len))
}

/// Whole numbers below `bound`.
fn indices(case: &mut Case, len: usize, bound: usize) -> Buffer {
    let bytes: Vec<u8> = case.device.clone().download(&case.bytes(len)).unwrap();
    let indices = bytes.iter().map(|&byte| (usize::from(byte) % bound) as f32);
    case.device.upload(&Vec::from_iter(indices)).unwrap()
}

#[test]
fn formulas_on_strided_views() {
    for shape in [[0, 3, 2], [1, 1, 1], [3, 5, 7], [2, 600, 31], [3, 1, 9000], [1500, 7, 3]] {
        agree(&format!("formula on {shape:?}"), |case| {
            let ([a, b, c], len) = (shape, shape.iter().product::<usize>());
            let (x, row) = (values(case, 2 * len + 3), case.floats(c));
            let keys = case.device.upload(&Vec::from_iter(0..2 * a as u32))?;
            let stored = Elements::Stored(x.span());
            let uniform = Elements::Uniform { keys: keys.span(), stream: 3, per_sample: b * c };
            let inputs = [
                Strided { elements: stored, offset: 3, strides: &[2 * b * c, c, 1] },
                Strided { elements: stored, offset: 0, strides: &[1, a * c, a] },
                Strided { elements: Elements::Stored(row.span()), offset: 0, strides: &[0, 0, 1] },
                Strided { elements: stored, offset: 1, strides: &[b, 1, 0] },
                Strided { elements: uniform, offset: 0, strides: &[b * c, c, 1] },
                Strided { elements: uniform, offset: 0, strides: &[1, a * c, a] },
            ];
            let mut terms = Vec::from_iter((0..6).map(Term::Input));
            terms.extend([
                Term::Number(2.5),
                Term::Binary(Binary::Less, 0, 1),
                Term::Binary(Binary::Equal, 0, 3),
                Term::Binary(Binary::Max, 1, 2),
                Term::Binary(Binary::Min, 3, 4),
                Term::Select(7, 9, 10),
                Term::Binary(Binary::Mul, 11, 5),
                Term::Binary(Binary::Div, 12, 6),
                Term::Binary(Binary::Sub, 13, 8),
                Term::Binary(Binary::Add, 14, 4),
            ]);
            let gaps = (a * b).saturating_sub(1) * 2;
            let mut outputs = vec![values(case, len), values(case, len + gaps)];
            for (output, runs) in outputs.iter_mut().zip([None, Some([c, c + 2])]) {
                let (inputs, terms, output) = (&inputs, &terms, output.into());
                case.device.run(Pointwise { shape: &shape, inputs, terms, output, runs })?;
            }
            Ok(outputs)
        });
    }
}

fn apply(device: &Device, elements: Elements, len: usize, terms: &[Term]) -> Vec<f32> {
    let (inputs, mut result) =
        (&[Strided { elements, offset: 0, strides: &[1] }], vec![0.0_f32; len]);
    let output = (&mut result[..]).into();
    device.run(Pointwise { shape: &[len], inputs, terms, output, runs: None }).unwrap();
    result
}

#[test]
fn functions_are_right_to_the_last_digits_over_their_whole_range() {
    use Unary::*;
    let sizes = (-4000..3800).map(|step| 10_f32.powf(step as f32 / 100.0));
    let sizes =
        sizes.chain((0..9000).map(|step| step as f32 / 100.0)).chain([f32::INFINITY, f32::NAN]);
    let all = Vec::from_iter(sizes.flat_map(|x| [x, -x]));
    for function in
        [Abs, Floor, Sqrt, Exp, Log, Sin, Cos, Atan, Tanh, Sigmoid, Softplus, Erf, Power(0.3)]
    {
        let is_periodic = matches!(function, Sin | Cos);
        let xs = Vec::from_iter(
            all.iter().copied().filter(|x| !is_periodic || !x.is_finite() || x.abs() < 1e8),
        );
        let terms = [Term::Input(0), Term::Unary(function, 0)];
        let run =
            |device: Device| apply(&device, Elements::Stored(xs[..].into()), xs.len(), &terms);
        let expected = run(Device::reference());
        // A power's error is that of its logarithm, which reaches 28 here.
        let relative = if let Power(_) = function { 5e-6 } else { 5e-7 };
        let absolute = if is_periodic { 2e-8 } else { 1e-37 };
        for level in Level::available() {
            for ((x, expected), actual) in
                xs.iter().zip(&expected).zip(run(Device::cpu_at(level, 1).unwrap()))
            {
                let is_close = (actual - expected).abs() <= relative * expected.abs() + absolute;
                let is_same = actual == *expected || (actual.is_nan() && expected.is_nan());
                assert!(
                    is_same || (is_close && expected.is_finite()),
                    "{function:?}({x}) is {actual}, not {expected}"
                );
            }
        }
    }
}

#[test]
fn functions_on_every_device() {
    use Unary::*;
    for function in
        [Abs, Floor, Sqrt, Exp, Log, Sin, Cos, Atan, Tanh, Sigmoid, Softplus, Erf, Power(0.3)]
    {
        agree(&format!("{function:?}"), |case| {
            let (x, mut output) = (values(case, 3 * 204), values(case, 3 * 200));
            let inputs =
                &[Strided { elements: Elements::Stored(x.span()), offset: 4, strides: &[204, 1] }];
            let shift = if matches!(function, Sqrt | Log | Power(_)) { 2.1 } else { 0.0 };
            let terms = &[
                Term::Input(0),
                Term::Number(shift),
                Term::Binary(Binary::Add, 0, 1),
                Term::Unary(function, 2),
            ];
            case.device.run(Pointwise {
                shape: &[3, 200],
                inputs,
                terms,
                output: output.span_mut(),
                runs: None,
            })?;
            Ok(vec![output])
        });
    }
}

#[test]
fn random_numbers_are_uniform_and_unrelated_between_keys_and_streams() {
    const LEN: usize = 100_000;
    let draw = |key: [u32; 2], stream| {
        let elements = Elements::Uniform { keys: key[..].into(), stream, per_sample: LEN };
        apply(&Device::cpu(1).unwrap(), elements, LEN, &[Term::Input(0)])
    };
    let first = draw([0, 0], 0);
    for tenth in 0..10 {
        let count = first.iter().filter(|&&x| (10.0 * x) as usize == tenth).count();
        assert!(count.abs_diff(LEN / 10) < 400, "{count} in tenth {tenth}");
    }
    for other in [draw([1, 0], 0), draw([0, 1], 0), draw([0, 0], 1), first[1..].to_vec()] {
        let products = first.iter().zip(&other).map(|(a, b)| f64::from((a - 0.5) * (b - 0.5)));
        let correlation = 12.0 * products.sum::<f64>() / LEN as f64;
        assert!(correlation.abs() < 0.013, "{correlation}");
    }
}

const AXES: [[usize; 3]; 9] = [
    [0, 4, 3],
    [2, 4, 0],
    [1, 1, 1],
    [3, 37, 1],
    [2, 9000, 1],
    [3, 5, 7],
    [2, 300, 19],
    [1, 3, 1100],
    [700, 13, 2],
];

#[test]
fn reductions() {
    for [outer, len, inner] in AXES {
        for reduction in [Reduction::Sum, Reduction::Max] {
            agree(&format!("{reduction:?} of {outer}x{len}x{inner}"), |case| {
                let (input, mut output) =
                    (values(case, outer * len * inner), case.floats(outer * inner));
                let axis = Axis { outer, len, inner };
                case.device.run(Reduce {
                    axis,
                    reduction,
                    input: input.span(),
                    output: output.span_mut(),
                })?;
                Ok(vec![output])
            });
        }
    }
    let (axis, mut sums) = (Axis { outer: 2, len: 0, inner: 3 }, [1.0_f32; 6]);
    let (input, output) = (<&[f32]>::default().into(), (&mut sums[..]).into());
    Device::cpu(1).unwrap().run(Reduce { axis, reduction: Reduction::Sum, input, output }).unwrap();
    assert_eq!(sums, [0.0; 6]);
}

#[test]
fn gathering_and_scattering() {
    for [outer, len, inner] in AXES {
        for (count, whole_rows) in [(0, true), (1, false), (11, true), (11, false)] {
            let shape = GatherShape { axis: Axis { outer, len, inner }, count, whole_rows };
            agree(&format!("{shape:?}"), |case| {
                let (mut whole, mut chosen) =
                    (values(case, outer * len * inner), values(case, outer * count * inner));
                let indices =
                    indices(case, outer * count * if whole_rows { 1 } else { inner }, len);
                let indices = indices.span();
                case.device.run(Gather {
                    shape,
                    input: whole.span(),
                    indices,
                    output: chosen.span_mut(),
                })?;
                case.device.run(ScatterAdd {
                    shape,
                    input: chosen.span(),
                    indices,
                    output: whole.span_mut(),
                })?;
                Ok(vec![chosen, whole])
            });
        }
    }
}

#[test]
fn an_index_outside_its_axis_is_an_error() {
    let shape =
        GatherShape { axis: Axis { outer: 1, len: 2, inner: 1 }, count: 1, whole_rows: true };
    for device in [Device::reference(), Device::cpu(1).unwrap()] {
        for index in [2.0, -1.0, 0.5, f32::NAN] {
            let (input, indices, mut output) = ([1.0_f32; 2], [index], [0.0_f32]);
            let (input, indices, output) =
                (input[..].into(), indices[..].into(), (&mut output[..]).into());
            let error = device.run(Gather { shape, input, indices, output }).unwrap_err();
            assert!(error.to_string().contains("is no index of an axis of 2"), "{error}");
        }
    }
}

#[test]
fn top_k() {
    for [rows, len, count] in
        [[0, 5, 2], [2, 5, 0], [1, 1, 1], [3, 37, 37], [900, 23, 4], [2, 9000, 300]]
    {
        agree(&format!("top {count} of {rows}x{len}"), |case| {
            let (input, mut indices) = (values(case, rows * len), case.floats(rows * count));
            case.device.run(TopK {
                rows,
                len,
                count,
                input: input.span(),
                indices: indices.span_mut(),
            })?;
            // Each index is compared by its last digit too, which a tolerance cannot hide.
            let digits =
                case.device.download::<f32>(&indices)?.into_iter().map(|index| index % 10.0);
            Ok(vec![case.device.upload(&Vec::from_iter(digits))?, indices])
        });
    }
    let row = [-0.0, f32::NEG_INFINITY, 0.0, f32::INFINITY, -f32::NAN, -1.0];
    for device in [Device::reference(), Device::cpu(1).unwrap()] {
        let mut order = [0.0_f32; 6];
        let (input, indices) = (row[..].into(), (&mut order[..]).into());
        device.run(TopK { rows: 1, len: 6, count: 6, input, indices }).unwrap();
        assert_eq!(order, [4.0, 3.0, 0.0, 2.0, 5.0, 1.0]);
    }
}

#[test]
fn matrix_products() {
    let sizes =
        [[0, 2, 3, 4], [2, 0, 3, 4], [2, 3, 0, 4], [1, 1, 1, 1], [3, 7, 5, 19], [1, 101, 131, 133]];
    for [batch, rows, depth, columns] in sizes {
        for transposed in [[false, false], [true, false], [false, true], [true, true]] {
            let shape = MatMulShape { batch, rows, depth, columns, transposed };
            agree(&format!("{shape:?}"), |case| {
                let (left, right) =
                    (values(case, batch * rows * depth), case.floats(batch * depth * columns));
                let mut output = values(case, batch * rows * columns);
                case.device.run(MatMul {
                    shape,
                    left: left.span(),
                    right: right.span(),
                    output: output.span_mut(),
                })?;
                Ok(vec![output])
            });
        }
    }
}

#[test]
fn layer_norms() {
    for [rows, width] in [[0, 4], [1, 1], [3, 7], [101, 70], [4200, 5]] {
        agree(&format!("layer norm of {rows}x{width}"), |case| {
            let [input, grad, mut output, mut grad_input] =
                [(); 4].map(|()| values(case, rows * width));
            let [gamma, beta, mut grad_affine] = [1, 1, 2].map(|count| case.floats(count * width));
            let (input, gamma, eps) = (input.span(), gamma.span(), 1e-5);
            case.device.run(LayerNorm {
                input,
                gamma,
                beta: beta.span(),
                eps,
                output: output.span_mut(),
            })?;
            case.device.run(LayerNormBackward {
                input,
                gamma,
                eps,
                grad_output: grad.span(),
                grad_input: grad_input.span_mut(),
                grad_affine: grad_affine.span_mut(),
            })?;
            Ok(vec![output, grad_input, grad_affine])
        });
    }
}

#[test]
fn attention() {
    let sizes = [
        [0, 2, 2, 1, 4],
        [2, 0, 3, 2, 4],
        [2, 3, 0, 2, 4],
        [1, 1, 1, 1, 1],
        [2, 5, 7, 3, 5],
        [2, 101, 37, 2, 19],
        [1, 33, 70, 1, 50],
        [1, 150, 70, 2, 16],
    ];
    for [batch, queries, keys, heads, width] in sizes {
        for masked in [None, Some((true, false)), Some((false, true)), Some((true, true))] {
            let shape = AttentionShape { batch, queries, keys, heads, width };
            agree(&format!("{shape:?}, {masked:?}"), |case| {
                let mut tokens = |count| values(case, batch * count * heads * width);
                let [query, key, value, grad, mut output] =
                    [queries, keys, keys, queries, queries].map(&mut tokens);
                let mut gradients = [queries, keys, keys].map(tokens);
                let (per_sample, per_query) = masked.unwrap_or_default();
                let rows = if per_sample { batch } else { 1 } * if per_query { queries } else { 1 };
                let blocked = indices(case, rows * keys, 2);
                let mut blocked: Vec<f32> = case.device.download(&blocked)?;
                // The first row blocks every key.
                blocked.iter_mut().take(keys).for_each(|key| *key = 1.0);
                // The last rows block their leading keys, as denoising does.
                for (row, blocked) in blocked.chunks_mut(keys.max(1)).enumerate().skip(rows / 2) {
                    blocked[..keys / 2 + row % 2].fill(1.0);
                }
                let blocked = case.device.upload(&blocked)?;
                let mask = masked.map(|_| AttentionMask {
                    blocked: blocked.span(),
                    per_sample,
                    per_query,
                });
                let inputs = AttentionInputs {
                    shape,
                    query: query.span(),
                    key: key.span(),
                    value: value.span(),
                    mask,
                };
                case.device.run(Attention { inputs, output: output.span_mut() })?;
                let targets = gradients.each_mut().map(Buffer::span_mut);
                case.device.run(AttentionBackward {
                    inputs,
                    grad_output: grad.span(),
                    gradients: targets,
                })?;
                Ok([output].into_iter().chain(gradients).collect())
            });
        }
    }
}

#[test]
fn deformable_sampling() {
    for [batch, queries, heads, width] in
        [[0, 2, 2, 4], [2, 0, 2, 4], [1, 1, 1, 1], [2, 70, 3, 19], [1, 9, 2, 32]]
    {
        let levels = [[5, 7, 3], [1, 1, 1], [2, 3, 0], [4, 2, 2 + width / 2]];
        let levels =
            levels.map(|[height, width, points]| SamplingLevel { height, width, points }).to_vec();
        let shape = SamplingShape { batch, queries, heads, width, levels };
        agree(&format!("{shape:?}"), |case| {
            let points = batch * queries * heads * shape.points();
            let [value, grad_value, grad, mut output] =
                [shape.cells(), shape.cells(), queries, queries]
                    .map(|count| values(case, batch * count * heads * width));
            let [locations, grad_locations, weights, grad_weights] =
                [2, 2, 1, 1].map(|count| case.floats(count * points));
            // From well before a map to well past it.
            let moved = case.device.download::<f32>(&locations)?.into_iter().map(|at| at + 0.5);
            let locations = case.device.upload(&Vec::from_iter(moved))?;
            let inputs = SamplingInputs {
                shape: &shape,
                value: value.span(),
                locations: locations.span(),
                weights: weights.span(),
            };
            case.device.run(DeformableSample { inputs, output: output.span_mut() })?;
            let mut gradients = [grad_value, grad_locations, grad_weights];
            let targets = gradients.each_mut().map(Buffer::span_mut);
            case.device.run(DeformableSampleBackward {
                inputs,
                grad_output: grad.span(),
                gradients: targets,
            })?;
            Ok([output].into_iter().chain(gradients).collect())
        });
    }
}

#[test]
fn an_empty_formula_takes_no_memory_for_its_other_axes() {
    let elements = Elements::Stored(<&[f32]>::default().into());
    let (shape, terms) = (&[1 << 50, 0], &[Term::Input(0)]);
    let inputs = &[Strided { elements, offset: 0, strides: &[0, 1] }];
    for device in [Device::reference(), Device::cpu(1).unwrap()] {
        let output = <&mut [f32]>::default().into();
        device.run(Pointwise { shape, inputs, terms, output, runs: None }).unwrap();
    }
}

#[test]
fn sampling_an_empty_batch_takes_no_memory_for_its_points() {
    let levels = vec![SamplingLevel { height: 1, width: 1, points: 1 << 50 }];
    let shape = &SamplingShape { batch: 0, queries: 1, heads: 1, width: 1, levels };
    let (empty, room) = (<&[f32]>::default().into(), || <&mut [f32]>::default().into());
    let inputs = SamplingInputs { shape, value: empty, locations: empty, weights: empty };
    for device in [Device::reference(), Device::cpu(1).unwrap()] {
        device.run(DeformableSample { inputs, output: room() }).unwrap();
        let gradients = [room(), room(), room()];
        device.run(DeformableSampleBackward { inputs, grad_output: empty, gradients }).unwrap();
    }
}
