# Does a comparison that fits a laptop predict the published one? This search tunes five later designs for that question.
# This plan was committed before any of their trials was run.
#
# The search. It extends the scenario cifar10-sngan of classes_search, because the published figures are those of residual
# networks. Each design gets the same 16 pairs of learning rates, seed and pruning as the four designs there. Each searches
# class_weight over AC-GAN's range, which holds every published value. The other options keep their published values, so
# ContraGAN keeps its same-class positive pairs. The one exception is the width of the contrastive designs' embedding:
# at the published 512, it would take over a third of the discriminator's parameters from its trunk.
#
# The test. The winners run on five fresh seeds, with the evaluation, the test and the margin of `classes`.
# Our result agrees with a published ratio of intra-FIDs if our 95% interval holds that ratio. We report this for every
# design and in both feature spaces, whatever comes out. The published ratios have no intervals of their own.
#
# Projection's trials are those of classes_search, so copy them instead of training them again. Offline, add dataset.path.
#   python -m bench.run successors_search --reuse results/classes_search
dataset: {name: cifar10, resolution: 16}
designs:
  - projection
  - {name: tacgan, search: {class_weight: {log: [0.02, 3]}}}
  - {name: mhgan, search: {class_weight: {log: [0.02, 3]}}}
  - {name: adcgan, search: {class_weight: {log: [0.02, 3]}}}
  - {name: reacgan, embedding_width: 64, search: {class_weight: {log: [0.02, 3]}}}
  - {name: contragan, embedding_width: 64, search: {class_weight: {log: [0.02, 3]}}}
baseline: projection
seeds: [100]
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
search:
  trials: 16
  prune: true
  train.generator_lr: {log: [2e-4, 5e-3]}
  train.discriminator_lr: {log: [6e-4, 1.5e-2]}
eval:
  every: 10000
  samples: 10000
  features: judge
  judge: {width: 16, steps: 3000, flips: true}
  metrics: [fid, intra_fid, class_accuracy]
threads: 1  # so that the results do not depend on the number of cores
