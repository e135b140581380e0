# CenterNet on an ImageNet ResNet-18; what --data picks for boxes.
__include__: [include/detection.yml, include/optimizer.yml]

model: CenterNet
CenterNet: {backbone: ResNet, box_size: auto}
ResNet: {depth: 18}
