# Does AC-GAN beat projection when 40% of the labels are redrawn at random? Both get the same pruned search.
# The plan: if any winner is at an edge, that range is widened once for both designs. The winners then run as
# fashion_noise, on the six seeds 10 to 15, which no earlier study used. The primary metric is intra-FID against the
# true labels. Recall and ResNet-18's features are reported beside it.
dataset: {name: fashion_mnist, resolution: 16}
designs:
  - {name: acgan, search: {class_weight: {log: [0.03, 3]}}}
  - projection
baseline: projection
seeds: [100]
model: {backbone: dcgan, generator_width: 16, discriminator_parameters: 1e5, z_dim: 64}
train:
  steps: 1500
  d_steps: 1
  batch_size: 32
  generator_batch_size: 32
  loss: hinge
  betas: [0, 0.9]
  decay_start: 0.5
  ema: 0.99
  label_noise: 0.4
search:
  trials: 8
  prune: true
  train.generator_lr: {log: [4e-4, 8e-3]}
  train.discriminator_lr: {log: [7e-4, 1.4e-2]}
eval:
  every: 1500
  samples: 5000
  real_samples: 10000
  features: judge
  judge: {width: 16, steps: 1500, flips: true}
threads: 1  # so that the results do not depend on the number of cores
