# The fixed recipe of the PyTorch baseline: ResNet-18, 320x256, flips only, 12 epochs.
__include__: [include/detection.yml, include/optimizer.yml]

epochs: 12
eval_freq: 4
checkpoint_freq: 4
image_size: [256, 320]

model: CenterNet
CenterNet: {backbone: ResNet, box_size: 32}
ResNet: {depth: 18}
optimizer: {no_decay: []}
lr_scheduler: {type: CosineAnnealingLR, by_step: true}
lr_warmup_scheduler: {warmup_duration: 25}

train_dataloader:
  tile_size: null
  class_balance: 0
  total_batch_size: 8
  dataset:
    transforms:
      ops:
        - {type: Resize, size: auto}
        - {type: RandomHorizontalFlip}
        - {type: RandomVerticalFlip}
        - {type: ConvertPILImage}
        - {type: Normalize, mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}
