//! An activation and a loss of your own, each a plain function of tensors. They train, resume and export:
//!
//! ```sh
//! cargo run --release --example own_layers -- train -c trainer/cli/examples/own_layers.yml
//! ```

use railkit::models::boxes::{iou, to_centres};
use railkit::models::loss::BoxTargets;
use railkit::models::{Backbone, CenterNetCriterion, Criterion, Level, LossTerms, Result};
use railkit::nn::{Conv, Element, Tensor};
use railkit::vision::Batch;

fn mish(x: &Tensor) -> Tensor {
    x * x.softplus().tanh()
}

/// The IoU, less the squared distance between the centres as a share of the hull's squared diagonal.
fn diou(a: &Tensor, b: &Tensor) -> Tensor {
    let ([a_near, a_far], [b_near, b_far]) = (a.chunk(-1), b.chunk(-1));
    let distance = (&a_near + &a_far - &b_near - &b_far) * 0.5;
    let diagonal = a_far.maximum(b_far) - a_near.minimum(b_near);
    iou(a, b) - distance.square().sum(-1) / diagonal.square().sum(-1)
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct MishNet {}

impl Backbone for MishNet {
    fn levels(&self, images: &Tensor) -> Vec<Level> {
        let mut x = images.clone();
        let halve = |i: usize| {
            x = x.scope(i, |x| mish(&x.conv("conv", Conv::new(16 << i, 3).stride(2)).norm("norm")));
            Level { stride: 2 << i, maps: x.clone() }
        };
        (0..4).map(halve).collect()
    }
}

/// CenterNet's focal loss, and DIoU for the box in the cell of each object's centre.
#[derive(serde::Deserialize, schemars::JsonSchema)]
struct DiouCriterion {}

impl Criterion for DiouCriterion {
    fn loss(&self, outputs: &[Tensor], batch: &Batch) -> Result<LossTerms> {
        let mut focal = CenterNetCriterion::default();
        focal.box_weight = 0.0;
        let (_, focal) = focal.loss(outputs, batch)?.swap_remove(0);
        let (sides, columns) = (&outputs[1], outputs[1].size(2) as f32);
        let stride = (batch.size.width as f32 / columns).ceil();
        let targets = BoxTargets::new(sides, batch, outputs[0].size(-1))?;
        let cell = (to_centres(&targets.corners).narrow(-1, 0, 2) / stride).floor();
        let index = (cell.select(-1, 1) * columns + cell.select(-1, 0)).cast(Element::Index);
        let [before, after] = (sides.flatten(1, 2).gather(1, &index).exp() * 4.0).chunk(-1);
        let boxes = (Tensor::cat(&[&cell - before, &cell + after], -1) + 0.5) * stride;
        let diou =
            ((1.0 - diou(&boxes, &targets.corners)) * &targets.weights).sum_all() / targets.count();
        Ok(vec![("loss".into(), focal + &diou * 5.0), ("loss_diou".into(), diou)])
    }
}

fn main() -> std::process::ExitCode {
    railkit::main(|registry| {
        registry.add("MishNet", |s: MishNet, _| Ok(Box::new(s) as Box<dyn Backbone>))?;
        registry.add("DIoU", |s: DiouCriterion, _| Ok(Box::new(s) as Box<dyn Criterion>))?;
        Ok(())
    })
}
