# Merged by railkit; includes and defaults are not read again. Dialect: rtdetr
task: detection
criterion: CenterNetCriterion
postprocessor: CenterNetPostprocessor
evaluator:
  type: CocoEvaluator
num_classes: 3
train_dataloader:
  type: DataLoader
  dataset:
    type: Shapes
    transforms:
      type: Compose
      ops:
        - type: Resize
          size: [32, 32]
        - type: RandomHorizontalFlip
        - type: RandomZoom
          scale: [0.8, 1.25]
          shift: 0.05
          p: 0.7
        - type: ColorJitter
          brightness: 0.15
          contrast: 0.15
          saturation: 0.15
        - type: ConvertPILImage
        - type: Normalize
          mean: [0.485, 0.456, 0.406]
          std: [0.229, 0.224, 0.225]
    images: 8
    seed: 0
  total_batch_size: 4
  shuffle: true
  drop_last: true
val_dataloader:
  type: DataLoader
  dataset:
    type: Shapes
    transforms:
      type: Compose
      ops:
        - type: Resize
          size: [32, 32]
        - type: ConvertPILImage
        - type: Normalize
          mean: [0.485, 0.456, 0.406]
          std: [0.229, 0.224, 0.225]
    images: 2
    seed: 1
  batch_size: 16
epochs: 1
eval_freq: 1
checkpoint_freq: 1
clip_max_norm: 10.0
sync_bn: true
optimizer:
  type: AdamW
  lr: 0.006
  weight_decay: 0.05
  no_decay: [one_dimensional]
lr_scheduler:
  type: CosineDecay
lr_warmup_scheduler:
  type: LinearWarmup
  warmup_duration: 1
model: CenterNet
CenterNet:
  backbone: TinyNet
  neck: 4
TinyNet:
  width: 2
  stages: 1
eval_spatial_size: [32, 32]
