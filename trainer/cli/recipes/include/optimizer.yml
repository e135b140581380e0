# AdamW with a warm-up and a cosine, for a length that is derived from the training data.
epochs: auto
eval_freq: auto
checkpoint_freq: auto
clip_max_norm: 10.0
sync_bn: true

optimizer:
  type: AdamW
  lr: 0.002
  weight_decay: 0.05
  no_decay: [one_dimensional]

lr_scheduler: {type: CosineDecay}
lr_warmup_scheduler: {type: LinearWarmup, warmup_duration: auto}
