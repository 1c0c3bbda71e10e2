dataset: {name: fashion_mnist, resolution: 16, path: null}
designs:
- {name: unconditional, label: unconditional}
- {name: input_concat, label: input_concat}
- {name: hidden_concat, label: hidden_concat}
- name: acgan
  label: acgan
  search:
    class_weight:
      log: [0.03, 3]
- {name: projection, label: projection}
baseline: projection
seeds: [100]
adaptive: null
model: {backbone: dcgan, generator_width: 16, discriminator_parameters: 100000.0, z_dim: 64}
train:
  steps: 1500
  d_steps: 1
  batch_size: 32
  generator_batch_size: 32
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
primary_metric: null
test: moderated
sweep: {}
search:
  trials: 8
  prune: true
  train.generator_lr:
    log: [0.0004, 0.008]
  train.discriminator_lr:
    log: [0.0007, 0.014]
scenarios:
  attributes: {dataset.condition: attributes, dataset.derive: edits, eval.judge.flips: true}
  value: {dataset.condition: values, dataset.derive: rotation}
  embedding: {dataset.condition: embedding, dataset.derive: random_features}
tuning:
  seeds: []
  settings: {}
  runs: {}
  code: {}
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
