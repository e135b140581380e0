__include__: ['builtin:shapes.yml']

epochs: 1
CenterNet: {backbone: PlainNet}
PlainNet: {widths: [16, 32, 64, 64]}

train_dataloader:
  dataset:
    transforms:
      ops:
        - {type: Resize, size: auto}
        - {type: Solarize, threshold: 245}
        - {type: ConvertPILImage}
        - {type: Normalize}
