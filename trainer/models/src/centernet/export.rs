//! Peak decoding as ONNX operators.

use railkit_kernels::ops::{CenterGrid, Dims, Window};
use railkit_nn::onnx::Attribute::{Int, Ints};
use railkit_nn::onnx::{Builder, Element};

use super::CenterNetPostprocessor;

impl CenterNetPostprocessor {
    /// Adds the outputs `boxes`, `scores` and `labels`. They have a fixed number of rows, so a
    /// detection that is dropped stays in its place with a score of zero.
    pub(super) fn write_decoding(
        &self,
        graph: &Builder,
        grid: CenterGrid,
        logits: &str,
        sides: &str,
    ) {
        let node = |operator, inputs: &[&str]| graph.node(operator, inputs, &[]);
        let channels_last = |maps: &str, shape: &[i64]| {
            let moved = graph.node("Transpose", &[maps], &[("perm", Ints(&[0, 2, 3, 1]))]);
            node("Reshape", &[&moved, &graph.ints(shape)])
        };
        let (Dims { h, w, c, .. }, zero) = (grid.dims, graph.floats(&[], &[0.0]));
        let count = self.num_top_queries.min(h * w * c);

        let is_peak = node(
            "Equal",
            &[logits, &graph.sliding("MaxPool", &[logits], Window::new(3, 1, 1), &[])],
        );
        let heat = node("Where", &[&is_peak, &node("Sigmoid", &[logits]), &zero]);
        let [heat, limit] = [channels_last(&heat, &[0, -1]), graph.ints(&[count as i64])];
        let [scores, indices] = graph.node_with_results("TopK", &[&heat, &limit], &[]);
        let classes = graph.ints(&[c as i64]);
        let (labels, cells) =
            (node("Mod", &[&indices, &classes]), node("Div", &[&indices, &classes]));

        let middle = |cell: usize| {
            [cell % w, cell / w, cell % w, cell / w].map(|at| (at as f32 + 0.5) * grid.stride)
        };
        let middles = graph.floats(&[h * w, 4], &(0..h * w).flat_map(middle).collect::<Vec<_>>());
        let at = node("Unsqueeze", &[&cells, &graph.ints(&[2])]);
        let sides = graph.node(
            "GatherND",
            &[&channels_last(sides, &[0, -1, 4]), &at],
            &[("batch_dims", Int(1))],
        );
        let outwards = graph.floats(&[4], &[-grid.unit, -grid.unit, grid.unit, grid.unit]);
        let offsets = node("Mul", &[&node("Exp", &[&sides]), &outwards]);
        let boxes = node("Add", &[&node("Gather", &[&middles, &cells]), &offsets]);

        // The operator wants each box's score in every class, and names the survivors as rows of
        // image, class and box.
        let [own_label, own_score] =
            [&labels, &scores].map(|rows| node("Unsqueeze", &[rows, &graph.ints(&[1])]));
        let all_labels =
            node("Unsqueeze", &[&graph.ints(&Vec::from_iter(0..c as i64)), &graph.ints(&[1])]);
        let by_class =
            node("Where", &[&node("Equal", &[&own_label, &all_labels]), &own_score, &zero]);
        let [overlap, floor] =
            [self.nms_iou, self.score_threshold].map(|value| graph.floats(&[1], &[value]));
        let kept = node("NonMaxSuppression", &[&boxes, &by_class, &limit, &overlap, &floor]);
        let kept = graph.node("Gather", &[&kept, &graph.ints(&[0, 2])], &[("axis", Int(1))]);
        let scores = node(
            "ScatterND",
            &[&node("Mul", &[&scores, &zero]), &kept, &node("GatherND", &[&scores, &kept])],
        );

        graph.output("boxes", &boxes, Element::Float, &[count, 4]);
        graph.output("scores", &scores, Element::Float, &[count]);
        graph.output("labels", &labels, Element::Int, &[count]);
    }
}
