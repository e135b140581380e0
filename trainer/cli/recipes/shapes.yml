# A small detector on generated shapes. It needs no data and no download.
__include__: [include/detection.yml, include/optimizer.yml]

model: CenterNet
CenterNet: {backbone: TinyNet, neck: 32}

epochs: 4
image_size: [128, 128]
optimizer: {lr: 0.006}

train_dataloader:
  total_batch_size: 16
  dataset:
    type: Shapes
    images: 2048
    seed: 0

val_dataloader:
  batch_size: 16
  dataset:
    type: Shapes
    images: 200
    seed: 1
