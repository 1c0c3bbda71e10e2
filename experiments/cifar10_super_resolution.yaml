# Is projection better than bicubic enlargement, and bicubic better than concat? The winner of
# cifar10_super_resolution_search, which is the same for both designs and not at an edge, on four fresh seeds.
dataset:
  name: custom
  path: ../data/cifar10-jpeg.tar.xz
  resolution: 32
  title: CIFAR-10 (JPEG copy)
  condition: low_resolution
  factor: 4
designs: [hidden_concat, projection]
baseline: projection
seeds: [0, 1, 2, 3]
primary_metric: class_accuracy
model: {generator_width: 8, discriminator_width: 16, z_dim: 16}
train:
  steps: 2000
  d_steps: 1
  batch_size: 16
  generator_batch_size: 16
  generator_lr: 0.00326
  discriminator_lr: 0.00511
  decay_start: 0.5
  ema: 0.99
tuning:
  seeds: [100]
  settings: {hidden_concat: 16, projection: 16}
  runs: {hidden_concat: 16, projection: 16}
  steps: {hidden_concat: 2000, projection: 2000}
eval:
  every: 2000
  samples: 5000
  real_samples: 10000
  features: judge
  judge: {width: 16, steps: 1500, flips: true}
threads: 1  # so that the results do not depend on the number of cores
