# A small classifier without pretraining, for many small images such as Fashion-MNIST's.
__include__: [include/classification.yml, include/optimizer.yml]

model: Classifier
Classifier: {backbone: TinyNet}
TinyNet: {stem_stride: 1}

epochs: 8
image_size: 32
optimizer: {lr: 0.005}

train_dataloader:
  dataset:
    transforms:
      ops:
        - {type: Resize, size: auto}
        - {type: ConvertPILImage}
        - {type: Normalize}
