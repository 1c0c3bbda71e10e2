dataset: {name: digits, path: null, resolution: 8, channels: null, condition: values, derive: rotation,
  factor: null, classes: null, train: null, test: null, labels: null, file_column: null, label_column: null,
  value_range: null, extra_band: null, title: null}
designs:
- {name: projection, label: projection}
baseline: projection
seeds: [0]
adaptive: null
model: {backbone: sngan, generator_width: 2, discriminator_width: 2, discriminator_parameters: null, z_dim: 2}
train:
  steps: 8
  init: null
  d_steps: 1
  batch_size: 8
  generator_batch_size: 8
  microbatch: null
  lr: 0.02
  generator_lr: null
  discriminator_lr: null
  betas: [0.0, 0.9]
  decay_start: 0.0
  weight_decay: 0.0
  generator_weight_decay: null
  discriminator_weight_decay: null
  loss: hinge
  ema: 0.9
  flips: true
  mirror: true
  diffaugment: []
  ada: 0.0
  r1: 0.0
  r2: 0.0
  gradient_penalty: 0.0
  lecam: 0.0
  consistency: 10.0
  pixel_loss: 0.0
  penalty_every: 1
  data_fraction: 1.0
  imbalance: 1.0
  label_noise: 0.0
  spectral_norm: true
  precision: float32
  compile: auto
eval:
  every: 4
  samples: 60
  features: judge
  weights: null
  size: null
  also_features: []
  reference: train
  real_samples: null
  metrics: [fid, cfid, condition_error]
  judge: {width: 2, steps: 60, flips: true, seed: 0}
  batch_size: 100
primary_metric: null
test: moderated
sweep: {}
search: {}
scenarios: {}
tuning:
  seeds: []
  settings: {}
  runs: {}
  code: {}
stop_at: 4
slurm: {}
device: cpu
gpus_per_run: 1
hang_seconds: 900.0
check: true
tensorboard: false
threads: 1
checkpoint_seconds: 120.0
keep_checkpoint: true
