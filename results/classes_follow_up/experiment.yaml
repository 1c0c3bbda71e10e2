# Written by bench.run (98a63fdf).
dataset: {name: cifar10, resolution: 16, path: path-not-stored/1/cifar10}
designs:
- name: input_concat
  label: input_concat
  train: {generator_lr: 0.0002, discriminator_lr: 0.001}
  separate_norm: true
- name: projection
  label: projection
  train: {generator_lr: 0.000528, discriminator_lr: 0.00102}
baseline: projection
seeds: [0, 1, 2, 3, 4]
adaptive: null
model: {backbone: dcgan, generator_width: 16, discriminator_parameters: 100000.0, z_dim: 64}
train:
  steps: 10000
  d_steps: 1
  batch_size: 32
  generator_batch_size: 32
  loss: hinge
  betas: [0, 0.9]
  decay_start: 0.5
  ema: 0.995
eval:
  every: 2500
  samples: 10000
  features: judge
  also_features:
  - {name: timm:resnet18.a1_in1k, size: 64}
  judge: {width: 16, steps: 3000, flips: true}
  metrics: [fid, intra_fid, class_accuracy, recall]
primary_metric: intra_fid
sweep: {}
search: {}
scenarios: {}
tuning:
  seeds: [100]
  settings: {input_concat: 18, projection: 16}
  runs: {input_concat: 18, projection: 16}
  steps: {input_concat: 10000, projection: 10000}
  code: {}
stop_at: null
device: auto
gpus_per_run: 1
hang_seconds: 900.0
check: true
tensorboard: false
threads: 1
checkpoint_seconds: 120.0
keep_checkpoint: true
