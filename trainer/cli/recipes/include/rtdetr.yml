# Fine-tunes RT-DETR and its descendants. `auto` is derived from the training data.
__include__: [detection.yml, optimizer.yml]

train_dataloader:
  dataset:
    transforms:
      ops:
        - {type: RandomPhotometricDistort, p: 0.5}
        - {type: RandomZoomOut, fill: 0, side_range: [1, 2]}
        - {type: RandomIoUCrop, p: 0.8}
        - {type: Resize, size: auto}
        - {type: SanitizeBoundingBoxes, min_size: 1}
        - {type: ConvertPILImage}
        - {type: Normalize, mean: [0, 0, 0], std: [1, 1, 1]}
      policy:
        name: stop_epoch
        epoch: auto
        ops: [RandomPhotometricDistort, RandomZoomOut, RandomIoUCrop]

val_dataloader:
  dataset:
    transforms:
      ops:
        - {type: Resize, size: auto}
        - {type: ConvertPILImage}
        - {type: Normalize, mean: [0, 0, 0], std: [1, 1, 1]}

# The published weights have seen only squares, so this is what they have learnt for other shapes.
HybridEncoder: {true_positions: true}

use_ema: true
ema: {type: ModelEMA, decay: auto, warmups: auto}
clip_max_norm: 0.1
optimizer:
  lr: 0.0002
  weight_decay: 0.0001
  params:
    - {params: '^backbone\.', name: backbone, lr: 0.00005}
