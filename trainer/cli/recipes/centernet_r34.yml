# CenterNet on an ImageNet ResNet-34.
__include__: [centernet_r18.yml]

ResNet: {depth: 34}
optimizer: {lr: 0.001}
