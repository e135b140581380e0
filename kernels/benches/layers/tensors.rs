//! The transformers' kernels, on the shapes of RT-DETRv2's decoder at batch 8 and 320x320.

use railkit_kernels::ops::{
    Attention, AttentionBackward, AttentionInputs, AttentionShape, Axis, Binary, DeformableSample,
    DeformableSampleBackward, Elements, LayerNorm, LayerNormBackward, MatMul, MatMulShape,
    Pointwise, Reduce, Reduction, SamplingInputs, SamplingLevel, SamplingShape, Strided, Term,
    TopK, Unary,
};
use railkit_kernels::{Device, Result, Span, SpanMut};

const IMAGES: usize = 8;
const QUERIES: usize = 500;
const HEADS: usize = 8;
const CHANNELS: usize = 256;
const TOKENS: usize = IMAGES * QUERIES * CHANNELS;
/// The encoder's widest maps.
const MAPS: usize = IMAGES * 40 * 40 * 2 * CHANNELS;

/// Runs on up to four inputs and three results, each with room for [`MAPS`].
type Kernel = Box<dyn Fn(&Device, [&[f32]; 4], [&mut [f32]; 3]) -> Result<()>>;

pub struct Case {
    pub name: String,
    pub flops: usize,
    /// That it must read or write at least once.
    pub floats: usize,
    kernel: Kernel,
}

impl Case {
    fn new(
        name: impl Into<String>,
        [flops, floats]: [usize; 2],
        kernel: impl Fn(&Device, [&[f32]; 4], [&mut [f32]; 3]) -> Result<()> + 'static,
    ) -> Self {
        Self { name: name.into(), flops, floats, kernel: Box::new(kernel) }
    }

    pub fn ready(&self, device: &Device) -> impl FnMut() {
        let inputs = [7919, 104_729, 1_299_709, 15_485_863].map(|prime: usize| {
            Vec::from_iter((0..MAPS).map(|at| (at * prime % 100_003) as f32 / 100_003.0))
        });
        let mut results = [(); 3].map(|()| vec![0.0; MAPS]);
        move || {
            let (inputs, results) =
                (inputs.each_ref().map(|it| &it[..]), results.each_mut().map(|it| &mut it[..]));
            (self.kernel)(device, inputs, results).expect("the arguments fit their shape");
        }
    }
}

fn first(values: &[f32], len: usize) -> Span<'_> {
    values[..len].into()
}

fn room(values: &mut [f32], len: usize) -> SpanMut<'_> {
    (&mut values[..len]).into()
}

fn attention(width: usize, backward: bool) -> Case {
    let shape =
        AttentionShape { batch: IMAGES, queries: QUERIES, keys: QUERIES, heads: HEADS, width };
    let len = IMAGES * QUERIES * HEADS * width;
    let (products, tensors, pass) = if backward { (5, 7, ", backward") } else { (2, 4, "") };
    let work = [2 * products * QUERIES * len, tensors * len];
    Case::new(format!("attention, heads of {width}{pass}"), work, move |device, inputs, results| {
        let [query, key, value, grad_output] = inputs.map(|it| first(it, len));
        let inputs = AttentionInputs { shape, query, key, value, mask: None };
        match (backward, results.map(|it| room(it, len))) {
            (true, gradients) => device.run(AttentionBackward { inputs, grad_output, gradients }),
            (false, [output, ..]) => device.run(Attention { inputs, output }),
        }
    })
}

fn sampling(backward: bool) -> Case {
    let levels =
        [40, 20, 10].map(|side| SamplingLevel { height: side, width: side, points: 4 }).into();
    let shape = SamplingShape {
        batch: IMAGES,
        queries: QUERIES,
        heads: HEADS,
        width: CHANNELS / HEADS,
        levels,
    };
    let (cells, points) = (IMAGES * 2100 * CHANNELS, IMAGES * QUERIES * HEADS * 12);
    let (passes, pass) = if backward { (2, ", backward") } else { (1, "") };
    let work = [passes * 2 * 4 * 12 * TOKENS, passes * (cells + 3 * points) + TOKENS];
    Case::new(format!("deformable sampling{pass}"), work, move |device, [a, b, c, d], [x, y, z]| {
        let (value, locations, weights) = (first(a, cells), first(b, 2 * points), first(c, points));
        let inputs = SamplingInputs { shape: &shape, value, locations, weights };
        if !backward {
            return device.run(DeformableSample { inputs, output: room(x, TOKENS) });
        }
        let gradients = [room(x, cells), room(y, 2 * points), room(z, points)];
        device.run(DeformableSampleBackward { inputs, grad_output: first(d, TOKENS), gradients })
    })
}

fn layer_norm(backward: bool) -> Case {
    let (name, tensors) = if backward { ("layer norm, backward", 3) } else { ("layer norm", 2) };
    Case::new(name, [0, tensors * TOKENS], move |device, [a, b, c, _], [x, y, _]| {
        let (input, gamma, eps, output) =
            (first(a, TOKENS), first(b, CHANNELS), 1e-5, room(x, TOKENS));
        if !backward {
            return device.run(LayerNorm { input, gamma, beta: first(c, CHANNELS), eps, output });
        }
        let (grad_output, grad_affine) = (first(c, TOKENS), room(y, 2 * CHANNELS));
        device.run(LayerNormBackward {
            input,
            gamma,
            eps,
            grad_output,
            grad_input: output,
            grad_affine,
        })
    })
}

fn formula(name: &str, terms: &'static [Term]) -> Case {
    let read = terms.iter().filter(|term| matches!(term, Term::Input(_))).count();
    Case::new(name, [0, (read + 1) * MAPS], move |device, inputs, [x, ..]| {
        let inputs = inputs.map(|it| Strided {
            elements: Elements::Stored(it.into()),
            offset: 0,
            strides: &[1],
        });
        device.run(Pointwise {
            shape: &[MAPS],
            inputs: &inputs[..read],
            terms,
            output: x.into(),
            runs: None,
        })
    })
}

pub fn cases() -> Vec<Case> {
    use Term::Input;
    let (rows, depth) = (IMAGES * QUERIES, CHANNELS);
    let shape = MatMulShape { batch: 1, rows, depth, columns: depth, transposed: [false, true] };
    let mut cases = Vec::new();
    for make in [|it| attention(32, it), |it| attention(16, it), sampling, layer_norm] {
        cases.extend([false, true].map(make));
    }
    cases.extend([
        formula("a sum of two maps", &[Input(0), Input(1), Term::Binary(Binary::Add, 0, 1)]),
        formula(
            "SiLU",
            &[Input(0), Term::Unary(Unary::Sigmoid, 0), Term::Binary(Binary::Mul, 0, 1)],
        ),
        Case::new("a sum over channels", [0, MAPS], |device, [a, ..], [x, ..]| {
            let axis = Axis { outer: MAPS / CHANNELS, len: CHANNELS, inner: 1 };
            device.run(Reduce {
                axis,
                reduction: Reduction::Sum,
                input: a.into(),
                output: room(x, axis.outer),
            })
        }),
        Case::new(
            "matrix product",
            [2 * TOKENS * depth, 2 * TOKENS],
            move |device, [a, b, ..], [x, ..]| {
                let (left, right) = (first(a, TOKENS), first(b, depth * depth));
                device.run(MatMul { shape, left, right, output: room(x, TOKENS) })
            },
        ),
        Case::new("top 4 of 33", [0, 4 * rows * 37], move |device, [a, ..], [x, ..]| {
            let (input, indices) = (first(a, 4 * rows * 33), room(x, 4 * rows * 4));
            device.run(TopK { rows: 4 * rows, len: 33, count: 4, input, indices })
        }),
    ]);
    cases
}
