# DETR on a ResNet-50, fine-tuned from COCO; what -t picks for a DETR from the hub.
__include__: [include/detection.yml, include/optimizer.yml]

tuning: facebook/detr-resnet-50
model: DETR
criterion: DETRCriterion
postprocessor: DETRPostprocessor
DETR: {backbone: ResNet, auxiliary_loss: true}
ResNet: {depth: 50, freeze_at: 1, freeze_norm: true}

clip_max_norm: 0.1
optimizer:
  lr: 0.0001
  weight_decay: 0.0001
  params:
    - {params: '^model\.backbone\.', name: backbone, lr: 0.00001}
    # New classes start from nothing.
    - {params: '^class_labels_classifier\.', name: classes, lr: 0.002}
