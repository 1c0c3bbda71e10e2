# Which design is best for attributes, a value or an embedding? The winners of fashion_vectors_search, on fresh seeds in
# rounds. Only the control's winner for attributes is at an edge. Offline, add dataset.path=FOLDER.
dataset: {name: fashion_mnist, resolution: 16}
designs: [unconditional, input_concat, hidden_concat, {name: acgan, class_weight: 1.26}, projection]
baseline: projection
seeds: [0, 1, 2]
adaptive: {max_seeds: 5, margin: 0.25}
primary_metric: cfid
scenarios:
  attributes:
    dataset: {condition: attributes, derive: edits}
    dataset.symmetric: true  # mirroring changes the other two conditions
    eval.judge.flips: true
    designs.unconditional.train: {generator_lr: 0.00651, discriminator_lr: 0.00895}
    designs.input_concat.train: {generator_lr: 0.0017, discriminator_lr: 0.00157}
    designs.projection.train: {generator_lr: 0.00273, discriminator_lr: 0.0032}
  value:
    dataset: {condition: values, derive: rotation}
    designs.unconditional.train: {generator_lr: 0.0018, discriminator_lr: 0.00227}
  embedding:
    dataset: {condition: embedding, derive: random_features}
    designs.unconditional.train: {generator_lr: 0.0018, discriminator_lr: 0.00227}
    designs.input_concat.train: {generator_lr: 0.00273, discriminator_lr: 0.0032}
model: {backbone: dcgan, generator_width: 16, discriminator_parameters: 1e5, z_dim: 64}
train:
  steps: 1500
  d_steps: 1
  batch_size: 32
  generator_batch_size: 32
  generator_lr: 0.0043  # these two rates won wherever a scenario names no others
  discriminator_lr: 0.00141
  loss: hinge
  betas: [0, 0.9]
  decay_start: 0.5
  ema: 0.99
tuning:
  seeds: [100]
  settings: {unconditional: 8, input_concat: 8, hidden_concat: 8, acgan: 8, projection: 8}
  runs: {unconditional: 8, input_concat: 8, hidden_concat: 8, acgan: 8, projection: 8}
  steps: {unconditional: 1500, input_concat: 1500, hidden_concat: 1500, acgan: 1500, projection: 1500}
eval:
  every: 1500
  samples: 5000
  real_samples: 10000
  features: judge
  judge: {width: 16, steps: 1500}
threads: 1  # so that the results do not depend on the number of cores
