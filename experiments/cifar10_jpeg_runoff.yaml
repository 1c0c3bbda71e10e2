# The second round of cifar10_jpeg's tuning, at full length: the best learning rate at 2,000 steps can fail by 7,000.
# Each design tries its best trial from cifar10_jpeg_search, and the same with half the generator's learning rate.
# The setting with the lower intra-FID at the last step wins.
dataset: {name: custom, path: ../data/cifar10-jpeg.tar.xz, resolution: 16, title: CIFAR-10 (JPEG copy)}
designs:
  - {name: input_concat, train: {discriminator_lr: 0.00138}, sweep: {train.generator_lr: [0.000284, 0.000568]}}
  - {name: hidden_concat, train: {discriminator_lr: 0.00176}, sweep: {train.generator_lr: [0.0003795, 0.000759]}}
  - {name: acgan, train: {discriminator_lr: 0.00364}, sweep: {train.generator_lr: [0.000695, 0.00139]}}
  - {name: projection, train: {discriminator_lr: 0.00176}, sweep: {train.generator_lr: [0.0003795, 0.000759]}}
baseline: projection
seeds: [100]
model: {generator_width: 32, discriminator_width: 32, z_dim: 64}
train: {steps: 7000, d_steps: 1, batch_size: 32, generator_batch_size: 32, decay_start: 0.5, ema: 0.995}
tuning:  # the seed and the number of trials that the first round used
  settings: {input_concat: 6, hidden_concat: 6, acgan: 6, projection: 6}
  runs: {input_concat: 6, hidden_concat: 6, acgan: 6, projection: 6}
  steps: {input_concat: 2000, hidden_concat: 2000, acgan: 2000, projection: 2000}
eval:
  every: 1750
  samples: 5000
  features: judge
  judge: {width: 16, steps: 1500, flips: true}
  metrics: [fid, intra_fid, class_accuracy, recall, coverage, confusion]
threads: 1  # so that the results do not depend on the number of cores
