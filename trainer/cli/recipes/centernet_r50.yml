# CenterNet on an ImageNet ResNet-50.
__include__: [centernet_r18.yml]

ResNet: {depth: 50}
optimizer: {lr: 0.001}
