# D-FINE-L, of 31 million parameters, fine-tuned from COCO.
__include__: [include/dfine.yml]

tuning: ustc-community/dfine-large-coco
HGNetv2: {name: B4, use_lab: false, freeze_at: 0, freeze_norm: true}
