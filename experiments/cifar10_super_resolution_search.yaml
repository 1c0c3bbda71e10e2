# Is projection better than bicubic enlargement, and bicubic better than concat? The paper's super-resolution at a small
# scale: from 8 to 32 px, on the JPEG copy of CIFAR-10 (see cifar10_jpeg), with no pixel loss.
# The plan: if any winner is at an edge, that range is widened once for both designs. The winners then run as
# cifar10_super_resolution, on four seeds. The primary metric is class accuracy, as in the paper. A design differs from
# bicubic if its 95% interval excludes bicubic's value.
# Both first winners are at an edge, so run it again into the same folder with
# 'search.train.generator_lr={log: [0.0002,0.0179]}'.
dataset:
  name: custom
  path: ../data/cifar10-jpeg.tar.xz
  resolution: 32
  title: CIFAR-10 (JPEG copy)
  condition: low_resolution
  factor: 4
designs: [hidden_concat, projection]
baseline: projection
seeds: [100]
primary_metric: class_accuracy
model: {generator_width: 8, discriminator_width: 16, z_dim: 16}
train: {steps: 2000, d_steps: 1, batch_size: 16, generator_batch_size: 16, decay_start: 0.5, ema: 0.99}
search:
  trials: 8
  prune: true
  train.generator_lr: {log: [2e-4, 4e-3]}
  train.discriminator_lr: {log: [4e-4, 8e-3]}
eval:
  every: 2000
  samples: 5000
  real_samples: 10000
  features: judge
  judge: {width: 16, steps: 1500, flips: true}
threads: 1  # so that the results do not depend on the number of cores
