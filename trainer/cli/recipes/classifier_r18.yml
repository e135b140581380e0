# A classifier on an ImageNet ResNet-18; what --data picks for class folders.
__include__: [include/classification.yml, include/optimizer.yml]

model: Classifier
Classifier: {backbone: ResNet}
ResNet: {depth: 18}
optimizer: {lr: 0.001}
