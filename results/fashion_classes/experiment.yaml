dataset: {name: fashion_mnist, path: null, resolution: 16, channels: null,
  condition: class, derive: null, factor: null, classes: null, train: null, test: null, labels: null,
  file_column: null, label_column: null, value_range: null, extra_band: null, title: null}
designs:
- name: input_concat
  label: input_concat
  train: {generator_lr: 0.0017, discriminator_lr: 0.00157}
- name: hidden_concat
  label: hidden_concat
  train: {generator_lr: 0.0017, discriminator_lr: 0.00157}
- name: acgan
  label: acgan
  train: {generator_lr: 0.00273, discriminator_lr: 0.0032}
  class_weight: 0.801
- name: projection
  label: projection
  train: {generator_lr: 0.0043, discriminator_lr: 0.00141}
- name: p2gan
  label: p2gan
  train: {generator_lr: 0.00273, discriminator_lr: 0.0032}
- name: adcgan
  label: adcgan
  train: {generator_lr: 0.0043, discriminator_lr: 0.00141}
baseline: projection
seeds: [0, 1, 2]
adaptive: {max_seeds: 12, margin: 0.25}
model: {backbone: dcgan, generator_width: 16, discriminator_width: null, discriminator_parameters: 100000,
  z_dim: 64}
train:
  steps: 1500
  init: null
  d_steps: 1
  batch_size: 32
  generator_batch_size: 32
  microbatch: null
  lr: 0.0002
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
  every: 1500
  samples: 5000
  features: judge
  weights: null
  size: null
  also_features:
  - {name: 'timm:resnet18.a1_in1k', weights: null, size: 64}
  reference: train
  real_samples: 10000
  metrics: [fid, intra_fid, class_accuracy, recall, coverage]
  judge: {width: 16, steps: 1500, flips: true, seed: 0}
  batch_size: 100
primary_metric: intra_fid
test: moderated
sweep: {}
search: {}
scenarios: {}
tuning:
  seeds: [100]
  settings: {input_concat: 8, hidden_concat: 8, acgan: 8, projection: 8, p2gan: 8, adcgan: 8}
  runs: {input_concat: 8, hidden_concat: 8, acgan: 8, projection: 8, p2gan: 8, adcgan: 8}
  code: {}
  steps: {input_concat: 1500, hidden_concat: 1500, acgan: 1500, projection: 1500, p2gan: 1500, adcgan: 1500}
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
