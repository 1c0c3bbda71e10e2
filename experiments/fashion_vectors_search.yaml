# Which design is best for attributes, a value or an embedding? fashion_classes_search on three derived conditions.
# The plan: if any winner but the control's is at an edge, that range is widened once for all designs in that scenario.
# The winners then run as fashion_vectors, against projection on CFID, with seeds in rounds: a margin of 0.25, and at
# most 5 seeds.
dataset: {name: fashion_mnist, resolution: 16}
designs:
  - unconditional
  - input_concat
  - hidden_concat
  - {name: acgan, search: {class_weight: {log: [0.03, 3]}}}
  - projection
baseline: projection
seeds: [100]
scenarios:
  attributes: {dataset: {condition: attributes, derive: edits, symmetric: true}, eval.judge.flips: true}
  value: {dataset: {condition: values, derive: rotation}}
  embedding: {dataset: {condition: embedding, derive: random_features}}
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
  judge: {width: 16, steps: 1500}
threads: 1  # so that the results do not depend on the number of cores
