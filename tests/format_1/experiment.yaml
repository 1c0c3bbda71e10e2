dataset: {name: digits, path: null, resolution: 8, channels: null, title: null}
designs:
- {name: projection, label: projection}
- {name: acgan, label: acgan, class_weight: 0.5}
baseline: projection
seeds: [0]
model: {generator_width: 2, discriminator_width: 2, z_dim: 2}
train:
  steps: 6
  d_steps: 2
  batch_size: 8
  generator_batch_size: 8
  lr: 0.002
  generator_lr: null
  discriminator_lr: null
  betas: [0.0, 0.9]
  decay_start: 0.0
  weight_decay: 0.0
  generator_weight_decay: null
  discriminator_weight_decay: null
  loss: hinge
  ema: 0.5
  flips: false
  diffaugment: []
  spectral_norm: true
  precision: float32
  compile: false
eval:
  every: 3
  samples: 60
  features: judge
  weights: null
  reference: train
  real_samples: null
  metrics: [fid, intra_fid, class_accuracy, confusion]
  judge: {width: 1, steps: 10, flips: false, seed: 0}
  batch_size: 100
sweep: {}
slurm: {}
device: cpu
threads: 1
checkpoint_seconds: 120.0
