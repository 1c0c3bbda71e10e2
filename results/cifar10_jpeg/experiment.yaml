dataset: {name: custom, path: ../../data/cifar10-jpeg.tar.xz, resolution: 16, channels: null, classes: null,
  train: null, test: null, labels: null, file_column: null, label_column: null, value_range: null, extra_band: null,
  title: CIFAR-10 (JPEG copy)}
designs:
- name: hidden_concat
  label: hidden_concat
  train: {generator_lr: 0.000759, discriminator_lr: 0.00176}
- name: projection
  label: projection
  train: {generator_lr: 0.000759, discriminator_lr: 0.00176}
- name: input_concat
  label: input_concat
  train: {generator_lr: 0.000284, discriminator_lr: 0.00138}
- name: acgan
  label: acgan
  train: {generator_lr: 0.000695, discriminator_lr: 0.00364}
baseline: projection
seeds: [0, 1, 2, 3, 4]
model: {backbone: sngan, generator_width: 32, discriminator_width: 32, z_dim: 64}
train:
  steps: 7000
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
  every: 1750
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
  seeds: [100]
  settings: {input_concat: 8, hidden_concat: 8, acgan: 8, projection: 8}
  runs: {input_concat: 8, hidden_concat: 8, acgan: 8, projection: 8}
  steps: {input_concat: 2000, hidden_concat: 2000, acgan: 2000, projection: 2000}
slurm: {}
device: auto
check: true
tensorboard: false
threads: 1
checkpoint_seconds: 120.0
