dataset: {name: fashion_mnist, path: null, resolution: 16, channels: null,
  classes: null, train: null, test: null, labels: null, file_column: null, label_column: null, value_range: null,
  extra_band: null, title: null}
designs:
- name: input_concat
  label: input_concat
  train: {discriminator_lr: 0.00176}
  sweep:
    train.generator_lr: [0.0003795, 0.000759]
- name: hidden_concat
  label: hidden_concat
  train: {discriminator_lr: 0.00364}
  sweep:
    train.generator_lr: [0.000695, 0.00139]
- name: acgan
  label: acgan
  train: {discriminator_lr: 0.00138}
  sweep:
    train.generator_lr: [0.000284, 0.000568]
- name: projection
  label: projection
  train: {discriminator_lr: 0.00364}
  sweep:
    train.generator_lr: [0.000695, 0.00139]
baseline: projection
seeds: [100]
model: {backbone: sngan, generator_width: 32, discriminator_width: 32, z_dim: 64}
train:
  steps: 4000
  d_steps: 1
  batch_size: 32
  generator_batch_size: 32
  lr: 0.0002
  betas: [0.0, 0.9]
  decay_start: 0.5
  weight_decay: 0.0
  generator_weight_decay: null
  discriminator_weight_decay: null
  loss: hinge
  ema: 0.995
  flips: false
  diffaugment: []
  ada: 0.0
  r1: 0.0
  r2: 0.0
  gradient_penalty: 0.0
  lecam: 0.0
  consistency: 0.0
  penalty_every: 1
  data_fraction: 1.0
  imbalance: 1.0
  label_noise: 0.0
  spectral_norm: true
  precision: float32
  compile: auto
eval:
  every: 1000
  samples: 5000
  features: judge
  weights: null
  reference: train
  real_samples: null
  metrics: [fid, intra_fid, class_accuracy, recall, coverage, confusion]
  judge: {width: 16, steps: 1500, flips: true, seed: 0}
  batch_size: 100
sweep: {}
search: {}
scenarios: {}
tuning:
  seeds: []
  settings: {input_concat: 6, hidden_concat: 6, acgan: 6, projection: 6}
  runs: {input_concat: 6, hidden_concat: 6, acgan: 6, projection: 6}
  steps: {input_concat: 1200, hidden_concat: 1200, acgan: 1200, projection: 1200}
slurm: {}
device: auto
check: true
tensorboard: false
threads: 1
checkpoint_seconds: 120.0
