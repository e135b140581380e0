# D-FINE-X, of 62 million parameters, fine-tuned from COCO.
__include__: [include/dfine.yml]

tuning: ustc-community/dfine-xlarge-coco
HGNetv2: {name: B5, use_lab: false, freeze_at: 0, freeze_norm: true}
HybridEncoder: {hidden_dim: 384, dim_feedforward: 2048}
DFINETransformer: {reg_scale: 8}
