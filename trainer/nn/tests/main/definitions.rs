//! Names, shapes, first values, and mistakes in a definition.

use railkit_kernels::Device;
use railkit_kernels::ops::Dims;
use railkit_nn::{Conv, Error, Graph, Init, Network, Tensor};

use crate::probe::DIMS;

#[test]
fn tensors_have_pytorchs_names_and_shapes() {
    let graph = Graph::trace(DIMS, |images| {
        let x = images.scope("stem", |x| x.conv(0, Conv::new(8, 3)).norm(1));
        vec![x.conv("depthwise", Conv::depthwise(5)).average_pool().linear("fc", 2)]
    });
    let tensors: Vec<_> =
        graph.unwrap().tensors().iter().map(|t| format!("{} {:?}", t.name, t.shape)).collect();
    let expected = "stem.0.weight [8, 3, 3, 3]; stem.1.weight [8]; stem.1.bias [8]; \
        stem.1.running_mean [8]; stem.1.running_var [8]; stem.1.num_batches_tracked []; \
        depthwise.weight [8, 1, 5, 5]; fc.weight [2, 8]; fc.bias [2]";
    assert_eq!(tensors.join("; "), expected);
}

/// The weights of the last of these convolutions.
fn weights(seed: u64, names: &'static [&str], conv: Conv) -> Vec<f32> {
    let definition = move |x: &Tensor| names.iter().map(|name| x.conv(name, conv)).collect();
    let network = Network::new(&Device::reference(), DIMS, seed, definition).unwrap();
    network.read().last().unwrap().unwrap().1
}

#[test]
fn first_values_depend_on_seed_and_name_alone() {
    let conv = Conv::new(4, 3);
    assert_eq!(weights(1, &["a"], conv), weights(1, &["b", "a"], conv));
    assert_ne!(weights(1, &["a"], conv), weights(1, &["b"], conv));
    assert_ne!(weights(1, &["a"], conv), weights(2, &["a"], conv));
}

#[test]
fn first_values_have_pytorchs_variance() {
    let conv = Conv::new(1000, 3);
    for (conv, expected) in
        [(conv, 1.0 / (3.0 * 27.0)), (conv.init(Init::KaimingFanOut), 2.0 / 9000.0)]
    {
        let variance =
            weights(0, &["a"], conv).iter().map(|value| value * value).sum::<f32>() / 27_000.0;
        assert!((variance / expected - 1.0).abs() < 0.03, "{variance}, not {expected}");
    }
}

#[test]
fn mistakes_name_their_layer() {
    let refuses = |layers: fn(&Tensor) -> Tensor, words: &str| {
        let error =
            Graph::trace(DIMS, |images| vec![images.scope("neck", layers).relu()]).unwrap_err();
        assert!(error.to_string().contains(words), "{error}");
    };
    refuses(
        |x| x.conv("a", Conv::new(4, 1)).add(x),
        "`neck.add`: the shapes [2, 7, 6, 4] and [2, 7, 6, 3] do not broadcast",
    );
    refuses(
        |x| x.conv("a", Conv::new(4, 1)).conv("a", Conv::new(4, 1)),
        "`neck.a.weight`: it is [4, 4, 1, 1] here, but [4, 3, 1, 1]",
    );
    refuses(|x| x.conv("a", Conv::new(4, 9).padding(0)), "`neck.a`: a window of size 9");
    refuses(|x| x.conv("a", Conv::new(4, 1).stride(0)), "stride 0");
    refuses(|x| x.conv("a", Conv::new(0, 1)), "is empty or too large");
    refuses(|x| x.conv("a", Conv::new(usize::MAX, 3)), "is empty or too large");
    refuses(|x| x.upsample_to(Dims { h: 2, ..DIMS }), "`neck.upsample_to`");
    refuses(|x| x.matmul(x), "`neck.matmul`: the shapes [2, 7, 6, 3] and [2, 7, 6, 3]");
    refuses(|x| x.reshape(&[5, 5]).sum(0), "`neck.reshape`: the shapes [2, 7, 6, 3] and [5, 5]");
    refuses(
        |x| Tensor::cat(&[x, &x.sum(0)], 1),
        "`neck.cat`: the shapes [2, 7, 6, 3] and [7, 6, 3]",
    );
    refuses(|x| x.softmax(4), "[2, 7, 6, 3] has no axis 4");
    refuses(|x| x.gather(1, &x.full(&[2, 3], 0.5)), "the indices are floats");
    refuses(|x| x.attention([x, x], 2, None, 0.0), "do not fit 2 heads");
    refuses(|x| x.topk(4).0, "has no 4 values");
}

#[test]
fn tensors_may_not_depend_on_the_input() {
    let definition = |x: &Tensor| vec![x.conv("a", Conv::new(x.dims().h, 1))];
    let network = Network::new(&Device::reference(), DIMS, 0, definition).unwrap();
    assert!(network.graph(Dims { w: 9, ..DIMS }).is_ok());
    assert!(matches!(network.graph(Dims { h: 9, ..DIMS }), Err(Error::Unstable(_))));
}

#[test]
fn a_buffer_is_not_cut_or_padded_to_fit_its_shape() {
    for len in [2, 4] {
        let graph = Graph::trace(DIMS, |x| {
            x.buffer("anchors", &[3], || vec![1.0; len]);
            vec![x.clone()]
        });
        let error = graph.unwrap_err().to_string();
        assert!(error.contains(&format!("`anchors`: {len} values do not fill")), "{error}");
    }
}
