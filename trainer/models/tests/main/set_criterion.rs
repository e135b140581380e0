//! RT-DETR's criterion and the matching, on tensors that the tests give.

use railkit_kernels::Device;
use railkit_kernels::ops::Dims;
use railkit_models::Criterion;
use railkit_models::loss::Matches;
use railkit_models::rtdetr::{
    Heads, HungarianMatcher, Loss, LossSettings, LossWeights, SetCriterion,
};
use railkit_nn::{Feed, Graph, Init, Input, Mode, Network, Tensor};
use railkit_vision::{BBox, Batch, Object, Pixels, Size, Target};

/// The loss and the logits' gradient for two queries of one class. The first lies on the one object,
/// and the second has the box `other`.
fn step(loss: Loss, other: [f32; 4]) -> (f32, Vec<f32>) {
    let definition = move |x: &Tensor| {
        let logits = x.parameter("logits", &[1, 2, 1], Init::Constant(0.0));
        let boxes = x.constant(&[1, 2, 4], [[0.5, 0.5, 0.5, 0.25], other].concat());
        Heads::new([logits.clone(), boxes.clone()], [logits.unsqueeze(0), boxes.unsqueeze(0)], None)
            .into_outputs()
    };
    let (dims, pixels) = (Dims::new(1, 4, 4, 3), vec![0.0; 48]);
    let mut network = Network::new(&Device::cpu(1).unwrap(), dims, 0, definition).unwrap();
    let target = Target::new(vec![Object::new(BBox::new(1.0, 1.0, 3.0, 3.0), 0)], Vec::new());
    let batch = Batch::new(Size::new(4, 4), Pixels::F32(pixels.clone()), vec![target]);
    let mut weights = LossWeights::default();
    (weights.loss_vfl, weights.loss_focal, weights.loss_mal) = (Some(1.0), Some(1.0), Some(1.0));
    let criterion =
        SetCriterion::new(HungarianMatcher::default(), LossSettings::new(vec![loss], weights));

    let trace =
        network.trace(Feed::new(dims, Input::Values(pixels[..].into())), Mode::Training).unwrap();
    let total = criterion.loss(trace.outputs(), &batch).unwrap().swap_remove(0).1;
    let pass = network.run(trace, &[total]).unwrap();
    let value = pass.read().unwrap()[0][0];
    pass.backward(false, &mut |_, _| Ok(())).unwrap();
    (value, network.lend().unwrap()[0].gradient.unwrap().host().unwrap().to_vec())
}

#[test]
fn the_class_losses_follow_their_formulas() {
    // Each cross-entropy is ln 2, p is 1/2, the IoU is 1/2, alpha is 0.2, and there are two heads.
    for (loss, weights) in [
        (Loss::Vfl, 0.5 + 0.2 / 4.0),
        (Loss::Mal, 1.0 + 1.0 / 4.0),
        (Loss::Focal, 0.2 / 4.0 + 0.8 / 4.0),
    ] {
        let (value, _) = step(loss, [0.1; 4]);
        assert!((value - 2.0 * weights * 2_f32.ln()).abs() < 1e-6, "{loss:?}: {value}");
    }
}

#[test]
fn a_cost_that_is_no_number_leaves_no_gradient_that_a_step_would_take() {
    let (value, gradient) = step(Loss::Focal, [f32::NAN; 4]);
    assert!(value.is_nan() && gradient.iter().all(|it| it.is_nan()), "{value}, {gradient:?}");
}

#[test]
fn costs_with_a_fifth_axis_are_refused_without_a_panic() {
    let definition =
        |x: &Tensor| vec![Matches::new(&x.full(&[1, 1, 2, 2, 4], 1.0), &x.full(&[1, 2], 1.0)).rows];
    let dims = Dims::new(1, 1, 1, 3);
    let error = Network::new(&Device::reference(), dims, 0, definition).and_then(|mut network| {
        network.forward(dims, Input::Values([0.0_f32; 3][..].into()), Mode::Evaluation).map(drop)
    });
    let error = error.unwrap_err().to_string();
    assert!(error.contains("not [1, 1, 2, 2, 4]"), "{error}");
}

#[test]
fn heads_that_do_not_fit_are_refused_without_a_panic() {
    // The decoder has too few logits, or no layer.
    for (layers, queries) in [(1, 1), (0, 2)] {
        let graph = Graph::trace(Dims::new(1, 1, 1, 3), |x| {
            let encoder = [1, 4].map(|width| x.full(&[1, 2, width], 0.0));
            let decoder = [[layers, 1, queries, 1], [layers, 1, 2, 4]].map(|it| x.full(&it, 0.0));
            let outputs = Heads::new(encoder, decoder, None).into_outputs();
            assert!(Heads::of(&outputs).is_err());
            outputs
        });
        assert!(graph.is_err());
    }
}
