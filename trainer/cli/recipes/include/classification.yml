# What every classifier shares. `auto` is derived from the training data.
task: classification
criterion: {type: CrossEntropyCriterion, label_smoothing: 0.1, logit_offsets: auto}
postprocessor: SoftmaxPostprocessor
evaluator: {type: Accuracy}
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
        - {type: RandomZoom, scale: [0.9, 1.25], shift: 0.05, p: 0.7}
        - {type: ConvertPILImage}
        - {type: Normalize, mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}
  class_balance: 1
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
