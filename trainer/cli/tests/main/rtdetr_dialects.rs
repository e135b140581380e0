//! The spellings of `rtdetr_pytorch` and of DEIM.

use std::fs;

use serde_json::json;

use crate::rtdetr::{project, rows};

const FIRST_RTDETR: &str = "
task: detection
num_classes: 4
model: RTDETR
criterion: SetCriterion
postprocessor: RTDETRPostProcessor
use_focal_loss: True
RTDETR: {backbone: PResNet, encoder: HybridEncoder, decoder: RTDETRTransformer, multi_scale: [64, 96]}
PResNet: {depth: 18, variant: d, freeze_at: 0, return_idx: [1, 2, 3], freeze_norm: True, pretrained: False}
HybridEncoder: {in_channels: [128, 256, 512], hidden_dim: 16, dim_feedforward: 16, eval_spatial_size: [64, 64]}
RTDETRTransformer: {hidden_dim: 16, dim_feedforward: 16, num_decoder_layers: 2, eval_spatial_size: [64, 64]}
SetCriterion:
  weight_dict: {loss_vfl: 1, loss_bbox: 5, loss_giou: 2}
  losses: [vfl, boxes]
  matcher: {type: HungarianMatcher, weight_dict: {cost_class: 2, cost_bbox: 5, cost_giou: 2}}
epoches: 1
optimizer: {type: AdamW}
train_dataloader:
  type: DataLoader
  dataset:
    type: CocoDetection
    img_folder: d/train
    ann_file: d/train.json
    transforms:
      type: Compose
      ops:
        - {type: Resize, size: [64, 64]}
        - {type: ToImageTensor}
        - {type: ConvertDtype}
        - {type: SanitizeBoundingBox, min_size: 1}
        - {type: ConvertBox, out_fmt: cxcywh, normalize: True}
  batch_size: 2
  collate_fn: default_collate_fn
val_dataloader:
  type: DataLoader
  dataset:
    type: CocoDetection
    img_folder: d/val
    ann_file: d/val.json
    transforms: {type: Compose, ops: [{type: Resize, size: [64, 64]}, {type: ToImageTensor}, {type: ConvertDtype}]}
  batch_size: 2
  collate_fn: default_collate_fn
";

const DEIM: &str = "
__include__: [dfine.yml]
model: DEIM
criterion: DEIMCriterion
postprocessor: PostProcessor
DEIM: {backbone: HGNetv2, encoder: HybridEncoder, decoder: DFINETransformer}
DEIMCriterion:
  weight_dict: {loss_mal: 1, loss_bbox: 5, loss_giou: 2}
  losses: [mal, boxes]
  matcher: {type: HungarianMatcher}
epoches: 4
lrsheduler: flatcosine
lr_gamma: 0.5
warmup_iter: 2
flat_epoch: 2
no_aug_epoch: 1
train_dataloader:
  dataset:
    transforms:
      ops:
        - {type: Mosaic, output_size: 32, rotation_range: 10, fill_value: 0, use_cache: False, random_pop: True}
        - {type: RandomZoomOut}
        - {type: Resize, size: [64, 64]}
        - {type: ConvertPILImage}
      policy: {epoch: [1, 2, 3], ops: [Mosaic, RandomZoomOut]}
      mosaic_prob: 0.5
  collate_fn: {mixup_prob: 0.5, mixup_epochs: [1, 2], stop_epoch: 3}
";

#[test]
fn the_first_rtdetrs_config_trains_with_its_own_names() {
    let project = project();
    fs::write(project.path("first.yml"), FIRST_RTDETR).unwrap();
    let said = project.train("-c first.yml --output-dir run");
    assert!(!said.contains("warning"), "{said}");
    assert!(
        rows(&project, "run", "train")[0]["loss_vfl_aux_1"].is_f64()
            && rows(&project, "run", "val").len() == 1
    );
    assert_eq!(project.config("run")["train_dataloader"]["collate_fn"]["scales"], json!([64, 96]));
    let weights =
        railkit_checkpoint::Weights::load(project.path("run/model_last.safetensors")).unwrap();
    assert!(weights.tensors.contains_key("encoder.input_proj.0.0.weight"));
    let usage =
        crate::binary::succeeds(&project.path(""), &["export", "run", "model.onnx", "--raw"]);
    assert!(usage.contains("[0.003921569, 0.003921569, 0.003921569]"), "{usage}");

    assert!(project.refusal("-c first.yml -u RTDETR.backbone=DLANet").contains("DLANet"));
}

#[test]
fn deims_config_trains_on_its_flat_cosine() {
    let project = project();
    fs::write(project.path("deim.yml"), DEIM).unwrap();
    project.train("-c deim.yml --output-dir run");
    let rates = Vec::from_iter(
        rows(&project, "run", "train")
            .iter()
            .map(|row| (row["lr"].as_f64().unwrap() * 1e6).round()),
    );
    assert_eq!(rates, [0.0, 250.0, 1000.0, 1000.0, 1000.0, 750.0, 500.0, 500.0]);
    assert_eq!(project.config("run")["second_stage_epoch"], 3);
    // What the run saved means the same again.
    assert!(!project.train("-r --epochs 5 --output-dir run").contains("moves"));
    assert_eq!(project.config("run")["lr_scheduler"]["flat_epoch"], 2);
}
