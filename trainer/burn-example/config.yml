seed: 0
epochs: 6
batch_size: 16
workers: 2
noise: 0.5

lr: 0.03
weight_decay: 0.01
groups:
  params:
    - {params: '^(?=.*backbone)(?!.*norm).*$', name: backbone, lr: 0.01}
  no_decay: [one_dimensional]
schedule:
  decay: {cosine_after_warmup: {end: {epochs: '${epochs}'}}}
  warmup: {length: {steps: 10}}

# A tiny file in the layout that RT-DETR saves, with its weights under `ema.module`.
pretrained: ../candle-example/pretrained.pth
pretrained_rules:
  rename: [{preset: wrappers}]
