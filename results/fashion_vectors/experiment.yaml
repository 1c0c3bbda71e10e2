dataset: {name: fashion_mnist, resolution: 16, path: null}
designs:
- {name: unconditional, label: unconditional}
- {name: input_concat, label: input_concat}
- {name: hidden_concat, label: hidden_concat}
- {name: acgan, label: acgan, class_weight: 1.26}
- {name: projection, label: projection}
baseline: projection
seeds: [0, 1, 2]
adaptive: {max_seeds: 5, margin: 0.25}
model: {backbone: dcgan, generator_width: 16, discriminator_parameters: 100000.0, z_dim: 64}
train:
  steps: 1500
  d_steps: 1
  batch_size: 32
  generator_batch_size: 32
  generator_lr: 0.0043
  discriminator_lr: 0.00141
  loss: hinge
  betas: [0, 0.9]
  decay_start: 0.5
  ema: 0.99
eval:
  every: 1500
  samples: 5000
  real_samples: 10000
  features: judge
  judge: {width: 16, steps: 1500}
primary_metric: cfid
test: moderated
sweep: {}
search: {}
scenarios:
  attributes: {dataset.condition: attributes, dataset.derive: edits, eval.judge.flips: true, designs.unconditional.train.generator_lr: 0.00651,
    designs.unconditional.train.discriminator_lr: 0.00895, designs.input_concat.train.generator_lr: 0.0017,
    designs.input_concat.train.discriminator_lr: 0.00157, designs.projection.train.generator_lr: 0.00273,
    designs.projection.train.discriminator_lr: 0.0032}
  value: {dataset.condition: values, dataset.derive: rotation, designs.unconditional.train.generator_lr: 0.0018,
    designs.unconditional.train.discriminator_lr: 0.00227}
  embedding: {dataset.condition: embedding, dataset.derive: random_features, designs.unconditional.train.generator_lr: 0.0018,
    designs.unconditional.train.discriminator_lr: 0.00227, designs.input_concat.train.generator_lr: 0.00273,
    designs.input_concat.train.discriminator_lr: 0.0032}
tuning:
  seeds: [100]
  settings: {unconditional: 8, input_concat: 8, hidden_concat: 8, acgan: 8, projection: 8}
  runs: {unconditional: 8, input_concat: 8, hidden_concat: 8, acgan: 8, projection: 8}
  code: {}
  steps: {unconditional: 1500, input_concat: 1500, hidden_concat: 1500, acgan: 1500, projection: 1500}
stop_at: null
slurm: {}
device: auto
gpus_per_run: 1
hang_seconds: 900.0
check: true
tensorboard: false
threads: 1
checkpoint_seconds: 120.0
keep_checkpoint: true
