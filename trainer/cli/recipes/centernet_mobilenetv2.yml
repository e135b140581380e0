# CenterNet on an ImageNet MobileNetV2, the backbone of CenterFace.
__include__: [include/detection.yml, include/optimizer.yml]

model: CenterNet
CenterNet: {backbone: MobileNetV2, box_size: auto}
