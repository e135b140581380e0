# A small classifier without pretraining, for many small images such as Fashion-MNIST's.
__include__: [include/classification.yml, include/optimizer.yml]

model: Classifier
Classifier: {backbone: TinyNet}
optimizer: {lr: 0.005}
