# Five later designs against projection, in the scenario cifar10-sngan of `classes`. successors_search has the plan.
# This file was committed before its seeds were run. The tuned values are those of
#   python -m bench.best results/successors_search --out winners.yaml
#
# Projection's runs are those of `classes`. The second feature space needs timm. Offline, add dataset.path.
#   python -m bench.run successors --reuse results/classes
dataset: {name: cifar10, resolution: 16}
designs:
  - {name: projection, train: {generator_lr: 0.000528, discriminator_lr: 0.00102}}
  - {name: tacgan, class_weight: 0.222, train: {generator_lr: 0.000946, discriminator_lr: 0.00143}}
  - {name: mhgan, class_weight: 0.0298, train: {generator_lr: 0.000528, discriminator_lr: 0.00102}}
  - {name: adcgan, class_weight: 1.94, train: {generator_lr: 0.00066, discriminator_lr: 0.00452}}
  - {name: reacgan, class_weight: 1.94, embedding_width: 64, train: {generator_lr: 0.00066, discriminator_lr: 0.00452}}
  - {name: contragan, class_weight: 0.283, embedding_width: 64, train: {generator_lr: 0.000757, discriminator_lr: 0.00783}}
baseline: projection
seeds: [0, 1, 2, 3, 4]
adaptive: {max_seeds: 5, margin: 0.25}  # it adds no seeds, and only sets the margin
primary_metric: intra_fid
model: {backbone: sngan, generator_width: 32, discriminator_parameters: 5e4, z_dim: 64}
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
  settings: {projection: 16, tacgan: 16, mhgan: 16, adcgan: 16, reacgan: 16, contragan: 16}
  runs: {projection: 16, tacgan: 16, mhgan: 16, adcgan: 16, reacgan: 16, contragan: 16}
  steps: {projection: 10000, tacgan: 10000, mhgan: 10000, adcgan: 10000, reacgan: 10000, contragan: 10000}
eval:
  every: 2500
  samples: 10000
  features: judge
  also_features: [{name: "timm:resnet18.a1_in1k", size: 64}]
  judge: {width: 16, steps: 3000, flips: true}
  metrics: [fid, intra_fid, class_accuracy, recall]
threads: 1  # so that the results do not depend on the number of cores
