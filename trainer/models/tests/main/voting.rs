//! CenterNet's box voting, on outputs that are written by hand.

use railkit_kernels::Device;
use railkit_models::{Architecture, CenterNetPostprocessor, Runtime, VisionTask};
use railkit_nn::Tensor;
use railkit_vision::{BBox, Batch, Detection, Normalization, Pixels, Predictions, Size, Target};

/// Three rows of five cells of 8 pixels. Two neighbours are sure of an object, with these right edges.
struct TwoVotes([f32; 2]);

impl Architecture for TwoVotes {
    fn outputs(&self, images: &Tensor) -> Vec<Tensor> {
        let (mut logits, mut sides) = (vec![-30.0; 15], vec![0.0; 60]);
        // The probabilities are 0.75 and 0.25.
        for (column, logit, right) in [(2, 3f32.ln(), self.0[0]), (3, -3f32.ln(), self.0[1])] {
            let middle = column as f32 * 8.0 + 4.0;
            logits[5 + column] = logit;
            let distances = [middle - 10.0, 10.0, right - middle, 10.0];
            sides[4 * (5 + column)..][..4].copy_from_slice(&distances.map(|it| (it / 32.0).ln()));
        }
        vec![images.constant(&[1, 3, 5, 1], logits), images.constant(&[1, 3, 5, 4], sides)]
    }
}

fn best(right_edges: [f32; 2], box_voting: bool) -> Detection {
    let mut postprocessor = CenterNetPostprocessor::default();
    postprocessor.box_voting = box_voting;
    let (model, runtime) = (Box::new(TwoVotes(right_edges)), Runtime::new(Device::cpu(1).unwrap()));
    let mut task = VisionTask::for_inference(model, Box::new(postprocessor), &runtime).unwrap();
    let pixels = Pixels::U8(vec![0; 40 * 24 * 3], Normalization::IDENTITY);
    match task.predict(&Batch::new(Size::new(40, 24), pixels, vec![Target::default()])).unwrap() {
        Predictions::Detections(found) => found[0][0],
        other => panic!("{other:?}"),
    }
}

#[test]
fn neighbours_move_a_box_by_their_scores_and_their_scatter_lowers_its_own() {
    // The right edge's deviation is the square root of 3, in a box that is 25 wide.
    let lowered = 0.75 * (-10.0 * 3f32.sqrt() / 25.0).exp();
    for (edges, voting, right, score) in
        [([34.0, 38.0], false, 34.0, 0.75), ([34.0, 38.0], true, 35.0, lowered)]
    {
        let found = best(edges, voting);
        assert!(found.bbox.iou(BBox::new(10.0, 2.0, right, 22.0)) > 0.999, "{found:?}");
        assert!((found.score - score).abs() < 1e-3, "{found:?}");
    }
    assert!(best([34.0, 34.0], true).score > 0.7);
}
