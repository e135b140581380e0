//! Every element of every operation's gradient against finite differences, in `f64` on the
//! reference. The tuned kernels must then give the same gradients.

use railkit_kernels::Device;
use railkit_kernels::ops::SamplingLevel;
use railkit_nn::graph::Role;
use railkit_nn::{Conv, Element, Freeze, Init, Network, Precision, Tensor};

use crate::probe::{self, DIMS, assert_close};

#[track_caller]
fn check_definition(definition: impl Fn(&Tensor) -> Tensor + Copy + Send + 'static) {
    let network = |device| probe::network(&device, move |images| vec![definition(images)]);
    let mut exact = network(Device::reference());
    exact.set_precision(Precision::F64);
    let gradients = probe::gradients(&mut exact, DIMS, false);
    for (index, tensor) in exact.tensors().to_vec().iter().enumerate() {
        let gradient = gradients.iter().find(|(of, _)| *of == index).map(|(_, gradient)| gradient);
        for at in (0..tensor.elements()).filter(|_| tensor.role == Role::Trained) {
            let (ours, slope) =
                (gradient.map_or(0.0, |it| f64::from(it[at])), slope(&mut exact, index, at));
            let name = &tensor.name;
            assert!(
                (ours - slope).abs() <= 1e-6 * slope.abs().max(1.0),
                "{name}[{at}] is {ours}, not {slope}"
            );
        }
    }
    let tuned = probe::gradients(&mut network(Device::cpu(2).unwrap()), DIMS, false);
    assert_eq!(tuned.len(), gradients.len());
    for ((index, tuned), (_, expected)) in tuned.iter().zip(&gradients) {
        assert_close(tuned, expected, 1e-4, &exact.tensors()[*index].name);
    }
}

/// The central difference. Parameters are `f32`, so the step is what is left of it after rounding.
fn slope(network: &mut Network, tensor: usize, at: usize) -> f64 {
    let replace = |network: &mut Network, value: &dyn Fn(f32) -> f32| {
        let own = &mut network.lend().unwrap().remove(tensor).values.host::<f32>().unwrap()[at];
        std::mem::replace(own, value(*own))
    };
    let here = replace(network, &|value| value);
    let [(above, high), (below, low)] = [here + 1e-6, here - 1e-6].map(|value| {
        replace(network, &|_| value);
        (f64::from(value), probe::loss(network))
    });
    replace(network, &|_| here);
    (high - low) / (above - below)
}

/// A convolution comes first, so that `layers` must also get their input's gradient right.
#[track_caller]
fn check(layers: fn(&Tensor) -> Tensor) {
    check_definition(move |images| layers(&images.conv("first", Conv::new(5, 1).bias())));
}

/// `function` is given learnt tensors of these shapes, with values from -1 to 1.
#[track_caller]
fn check_on<const N: usize>(shapes: [&'static [usize]; N], function: fn([Tensor; N]) -> Tensor) {
    check_definition(move |images| {
        function(std::array::from_fn(|at| images.parameter(at, shapes[at], Init::Uniform(1.0))))
    });
}

#[test]
fn the_check_notices_a_gradient_that_is_slightly_wrong() {
    let slightly_wrong = || check_on([&[3]], |[x]| &x + x.detach() * 1e-5);
    assert!(std::panic::catch_unwind(slightly_wrong).is_err());
}

#[test]
fn unary_functions() {
    check_on([&[3, 1, 7]], |[x]| {
        let positive = x.abs() + 0.1;
        let of_any =
            [x.exp(), x.sin(), x.cos(), x.atan(), x.tanh(), x.sigmoid(), x.softplus(), x.erf()];
        let of_positive =
            [positive.sqrt(), positive.log(), positive.powf(1.7), positive.powf(-2.0)];
        let activations = [
            x.silu(),
            x.gelu(),
            x.relu(),
            (&x * 9.0).relu6(),
            x.clamp(-0.3, 0.4),
            x.powf(3.0),
            x.floor(),
        ];
        Tensor::stack(&[&of_any[..], &of_positive, &activations].concat(), 1)
    });
}

#[test]
fn binary_functions_broadcast() {
    check_on([&[2, 1, 5], &[3, 1]], |[a, b]| {
        let chosen = a.lt(&b).where_cond(&a, &b * 2.0);
        Tensor::stack(
            &[&a + &b, &a - &b, &a * &b, &a / (&b + 3.0), a.maximum(&b), a.minimum(&b), chosen],
            0,
        )
    });
    check_on([&[], &[4]], |[a, b]| (&a * &b + &a).maximum(&a * &b + &a));
}

#[test]
fn chains_too_long_for_one_pass() {
    check_on([&[17], &[2, 17]], |[a, b]| (0..30).fold(b, |x, step| (x * &a + step as f32).sin()));
}

#[test]
fn views() {
    check_on([&[2, 3, 4]], |[x]| {
        x.permute(&[2, 0, 1]).reshape(&[8, 3]).narrow(0, 1, 5).exp().transpose(0, 1)
    });
    check_on([&[3, 1]], |[x]| x.expand(&[2, 3, 4]).flatten(0, 1).select(1, 2).pad(0, 2, 1));
    check_on([&[2, 4, 3], &[2, 1, 3]], |[a, b]| {
        let [first, second] = a.chunk(1);
        Tensor::cat(&[second, b.clone(), a.narrow(1, 4, 0), first * b], 1)
    });
}

#[test]
fn reductions() {
    check_on([&[3, 19, 2]], |[x]| {
        let all = [
            x.sum(1),
            x.mean(0),
            x.max(1),
            x.min(-1),
            x.mean_all(),
            x.softmax(1),
            x.log_softmax(-1),
        ];
        Tensor::cat(&all.map(|part| part.reshape(&[part.shape().iter().product()])), 0)
    });
}

#[test]
fn axes_of_no_size() {
    check_on([&[2, 3], &[3, 4]], |[a, b]| {
        let (no_rows, no_depth) = (a.narrow(0, 0, 0), a.narrow(1, 0, 0).matmul(&b.narrow(0, 0, 0)));
        a.matmul(&b)
            + no_depth
            + no_rows.matmul(&b).exp().sum(0)
            + no_rows.linear("none", 4).sum_all()
    });
}

#[test]
fn indexing() {
    check_on([&[2, 5, 3]], |[x]| x.gather(1, &x.indices(&[2, 4], [4, 0, 4, 2, 1, 1, 1, 3])));
    check_on([&[2, 3, 2]], |[x]| x.gather(1, &x.indices(&[1, 2, 2], [2, 0, 2, 1])));
    check_on([&[2, 9]], |[x]| {
        x.topk(4).0 * x.indices(&[2, 1], [2, 2]).embedding("table", 3, 4).squeeze(1)
    });
}

#[test]
fn matrix_products() {
    check_on([&[2, 1, 3, 5], &[3, 5, 2]], |[a, b]| a.matmul(&b));
    check_on([&[2, 5, 3], &[2, 1, 5]], |[a, b]| a.transpose(1, 2).matmul(&b.transpose(1, 2)));
    check_on([&[2, 3, 5], &[5, 17]], |[a, b]| a.matmul(&b).linear("linear", 3).relu());
}

#[test]
fn linear_layers_on_rows_of_shared_weights() {
    check_on([&[2, 3, 5], &[9, 5], &[9]], |[x, weights, biases]| {
        let (rows, of_bias) = (weights.chunk::<3>(0), biases.chunk::<3>(0));
        // The first rows go unused, and the last pair is no linear layer.
        let [a, b, c] =
            [(1, 1), (2, 2), (2, 1)].map(|(at, bias)| x.linear_using(&rows[at], &of_bias[bias]));
        let difference = &b - x.matmul(&rows[2].transpose(0, 1)) - &of_bias[2];
        a.sin() * b + c + difference.detach() * &of_bias[1]
    });
}

#[test]
fn layer_norms() {
    check_on([&[2, 3, 19]], |[x]| (x.layer_norm("shared") + &x).layer_norm("shared"));
    check_on([&[3, 1]], |[x]| x.layer_norm("single"));
}

#[test]
fn attention_with_a_row_that_is_all_masked() {
    fn attend([query, key, value]: [Tensor; 3], dropout: f32) -> Tensor {
        let blocked = query.indices(&[3, 5], (0..15).map(|at| usize::from(at < 5 || at % 4 == 1)));
        query.attention([&key, &value], 2, Some(&blocked), dropout)
    }
    let shapes: [&[usize]; 3] = [&[2, 3, 6], &[2, 5, 6], &[2, 5, 6]];
    check_on(shapes, |tokens| attend(tokens, 0.0));
    check_on(shapes, |tokens| attend(tokens, 0.3));
    check_on([&[2, 1, 3]], |[x]| x.attention([&x, &x], 1, None, 0.0));
}

#[test]
fn deformable_sampling_within_and_beyond_the_maps() {
    check_on([&[2, 14, 2, 3], &[2, 2, 2, 3, 2], &[2, 2, 2, 3]], |[value, locations, weights]| {
        let levels = [(3, 4, 2), (1, 2, 1)].map(|(height, width, points)| SamplingLevel {
            height,
            width,
            points,
        });
        value.deformable_sample(&levels, &(locations * 0.8 + 0.5), &weights)
    });
}

#[test]
fn dropout_draws_the_same_mask_both_ways() {
    check_on([&[2, 21]], |[x]| x.dropout(0.4).exp().dropout(0.4));
}

#[test]
fn steps_and_primitives_share_a_gradient() {
    check(|x| {
        let y = unit(x, "a", Conv::new(5, 3)).relu();
        let tokens = (y.silu() + x).flatten(1, 2).layer_norm("between").cast(Element::Activation);
        unit(&y, "b", Conv::new(5, 1)).add(tokens.reshape(x.shape())).relu().max_pool(2, 2, 0)
    });
}

fn unit(x: &Tensor, name: &str, conv: Conv) -> Tensor {
    x.scope(name, |x| x.conv("conv", conv).norm("norm"))
}

#[test]
fn convolutions() {
    check(|x| x.conv("dense", Conv::new(4, 3).stride(2).bias()));
    check(|x| {
        x.conv("depthwise", Conv::depthwise(3).bias()).conv("wide", Conv::new(3, 5).padding(1))
    });
    check(|x| x.average_pool().linear("linear", 4));
}

#[test]
fn activations() {
    check(Tensor::relu);
    check(|x| x.add(x).add(x.add(x)).add(x.add(x).add(x)).relu6());
    check(|x| x.max_pool(2, 2, 0).relu());
}

#[test]
fn norms() {
    check(|x| x.norm("alone").relu());
    check(|x| unit(x, "a", Conv::new(4, 3)));
    check(|x| {
        unit(&unit(x, "a", Conv::new(4, 3)).relu6(), "b", Conv::depthwise(3).stride(2)).relu()
    });
}

#[test]
fn frozen_layers_pass_gradients_on() {
    check(|x| x.freezing(Freeze::Norms, |x| unit(x, "a", Conv::new(4, 3)).relu()));
    check(|x| x.freezing(Freeze::Everything, |x| unit(x, "a", Conv::new(5, 3)).add(x).relu()));
}

#[test]
fn residuals() {
    check(|x| x.conv("plain", Conv::new(5, 3).bias()).add(x).relu());
    check(|x| {
        let x = unit(x, "a", Conv::new(4, 1)).relu();
        let x = unit(&unit(&x, "b", Conv::new(4, 3)).relu(), "c", Conv::new(4, 3)).add(&x).relu();
        unit(&x, "d", Conv::new(6, 3).stride(2))
            .add(unit(&x, "e", Conv::new(6, 1).stride(2)))
            .relu()
    });
}

#[test]
fn pooling() {
    check(|x| unit(x, "a", Conv::new(4, 3)).relu().max_pool(3, 2, 1));
    check(|x| unit(x, "a", Conv::new(4, 3)).relu().average_pool());
}

#[test]
fn upsampling() {
    check(|x| x.max_pool(3, 2, 1).upsample_to(x.dims()));
    check(|x| {
        let coarse = unit(x, "coarse", Conv::new(4, 3).stride(2)).relu();
        unit(x, "lateral", Conv::new(4, 1)).relu().add(coarse.upsample_to(x.dims()))
    });
}

#[test]
fn shared_layers() {
    check(|x| unit(&unit(x, "twice", Conv::new(5, 3)).relu(), "twice", Conv::new(5, 3)));
}
