# CenterNet on an ImageNet ResNet-18; what --data picks for boxes.
__include__: [include/detection.yml, include/optimizer.yml]

model: CenterNet
CenterNet: {backbone: ResNet, neck: 96, stride: auto, box_size: auto}
ResNet: {depth: 18, freeze_at: auto}
CenterNetPostprocessor: {box_voting: true}
optimizer: {lr: 0.003}

train_dataloader:
  dataset:
    transforms:
      ops:
        # First, so that the cache holds the resized images.
        - {type: Letterbox, size: auto}
        - {type: RandomWindow, size: auto, scale: [0.75, 1.33], stretch: 1.1, min_visible: 0.3}
        # Each is used only if the objects show that it leaves their classes as they are.
        - {type: RandomHorizontalFlip, p: auto}
        - {type: RandomQuarterTurn, p: auto}
        - {type: ColorJitter, brightness: 0.2, contrast: 0.2, saturation: 0.2}
        - {type: ConvertPILImage}
        - {type: Normalize, mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}

val_dataloader:
  dataset:
    transforms:
      ops:
        - {type: Letterbox, size: auto}
        - {type: ConvertPILImage}
        - {type: Normalize, mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}
