# What every detector shares. `auto` is derived from the training data.
task: detection
criterion: CenterNetCriterion
postprocessor: CenterNetPostprocessor
evaluator: {type: CocoEvaluator}
num_classes: auto

train_dataloader:
  type: DataLoader
  dataset:
    type: DataFolder
    transforms:
      type: Compose
      ops:
        # First, so that the cache holds the resized images.
        - {type: Resize, size: auto}
        - {type: RandomZoom, scale: [0.8, 1.25], shift: 0.05, p: 0.7}
        - {type: ColorJitter, brightness: 0.15, contrast: 0.15, saturation: 0.15}
        - {type: ConvertPILImage}
        - {type: Normalize, mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}
  tile_size: auto
  class_balance: 0.5
  total_batch_size: auto
  shuffle: true
  drop_last: true

val_dataloader:
  type: DataLoader
  dataset:
    type: DataFolder
    transforms:
      type: Compose
      ops:
        - {type: Resize, size: auto}
        - {type: ConvertPILImage}
        - {type: Normalize, mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}
  batch_size: auto
