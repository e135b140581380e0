# D-FINE-N, of 4 million parameters, fine-tuned from COCO.
__include__: [include/dfine.yml]

tuning: ustc-community/dfine-nano-coco
HGNetv2: {name: B0, return_idx: [2, 3]}
HybridEncoder: {hidden_dim: 128, use_encoder_idx: [1], dim_feedforward: 512, expansion: 0.34, depth_mult: 0.5}
DFINETransformer: {hidden_dim: 128, dim_feedforward: 512, num_levels: 2, num_layers: 3, num_points: [6, 6]}
