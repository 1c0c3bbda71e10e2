# How far is input concat behind projection when its discriminator keeps learning? This run was NOT part of the plan.
#
# In the scenario cifar10-dcgan of classes_search, input concat's discriminator stopped learning in every trial that passed
# the first round of pruning. Its best trial had an intra-FID of 5.81. Having seen that, we tried two more settings on the
# tuning seed, with the separate norm, label_scale 1 and the generator's rate at 2e-4. With the discriminator's rate at 3e-4
# the intra-FID was 2.82, and at 1e-3 it was 2.78. The second setting lies within the searched ranges, so the search missed it.
# Those two tuning runs are not in the repository.
#
# This experiment trains that setting on the seeds of `classes`, and was committed before they were run. It gives extra
# tuning only to the design that was losing. Projection's runs are those of `classes`. Offline, add dataset.path.
#   python -m bench.run classes_follow_up --reuse results/classes
dataset: {name: cifar10, resolution: 16}
designs:
  - {name: input_concat, separate_norm: true, train: {generator_lr: 0.0002, discriminator_lr: 0.001}}
  - {name: projection, train: {generator_lr: 0.000528, discriminator_lr: 0.00102}}
baseline: projection
seeds: [0, 1, 2, 3, 4]
primary_metric: intra_fid
model: {backbone: dcgan, generator_width: 16, discriminator_parameters: 1e5, z_dim: 64}
train:
  steps: 10000
  d_steps: 1
  batch_size: 32
  generator_batch_size: 32
  loss: hinge
  betas: [0, 0.9]
  decay_start: 0.5
  ema: 0.995
tuning:
  seeds: [100]
  settings: {input_concat: 18, projection: 16}
  runs: {input_concat: 18, projection: 16}
  steps: {input_concat: 10000, projection: 10000}
eval:
  every: 2500
  samples: 10000
  features: judge
  also_features: [{name: "timm:resnet18.a1_in1k", size: 64}]
  judge: {width: 16, steps: 3000, flips: true}
  metrics: [fid, intra_fid, class_accuracy, recall]
threads: 1  # so that the results do not depend on the number of cores
