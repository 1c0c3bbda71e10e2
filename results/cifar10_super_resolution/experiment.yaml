dataset: {name: custom, path: ../../data/cifar10-jpeg.tar.xz, resolution: 32, channels: null,
  condition: low_resolution, derive: null, factor: 4, classes: null, train: null, test: null, labels: null,
  file_column: null, label_column: null, value_range: null, extra_band: null, title: CIFAR-10 (JPEG copy)}
designs:
- {name: hidden_concat, label: hidden_concat}
- {name: projection, label: projection}
baseline: projection
seeds: [0, 1, 2, 3]
adaptive: null
model: {backbone: sngan, generator_width: 8, discriminator_width: 16, discriminator_parameters: null,
  z_dim: 16}
train:
  steps: 2000
  init: null
  d_steps: 1
  batch_size: 16
  generator_batch_size: 16
  microbatch: null
  lr: 0.0002
  generator_lr: 0.00326
  discriminator_lr: 0.00511
  betas: [0.0, 0.9]
  decay_start: 0.5
  weight_decay: 0.0
  generator_weight_decay: null
  discriminator_weight_decay: null
  loss: hinge
  ema: 0.99
  flips: false
  mirror: true
  diffaugment: []
  ada: 0.0
  r1: 0.0
  r2: 0.0
  gradient_penalty: 0.0
  lecam: 0.0
  consistency: 0.0
  pixel_loss: 0.0
  penalty_every: 1
  data_fraction: 1.0
  imbalance: 1.0
  label_noise: 0.0
  spectral_norm: true
  precision: float32
  compile: auto
eval:
  every: 2000
  samples: 5000
  features: judge
  weights: null
  size: null
  also_features: []
  reference: train
  real_samples: 10000
  metrics: [fid, cfid, class_accuracy, sample_diversity, condition_psnr]
  judge: {width: 16, steps: 1500, flips: true, seed: 0}
  batch_size: 100
primary_metric: class_accuracy
test: moderated
sweep: {}
search: {}
scenarios: {}
tuning:
  seeds: [100]
  settings: {hidden_concat: 16, projection: 16}
  runs: {hidden_concat: 16, projection: 16}
  code: {}
  steps: {hidden_concat: 2000, projection: 2000}
stop_at: null
slurm: {}
device: auto
gpus_per_run: 1
hang_seconds: 900.0
check: true
tensorboard: false
threads: 1
checkpoint_seconds: 120.0
keep_checkpoint: true
