dataset: {name: digits}
designs:
- {name: projection, label: projection}
baseline: projection
seeds: [0]
adaptive: null
model: {generator_width: 2, discriminator_width: 2, z_dim: 2}
train: {steps: 8, d_steps: 1, batch_size: 8, generator_batch_size: 8, lr: 0.02, ema: 0.9, consistency: 10}
eval:
  every: 4
  samples: 60
  features: judge
  judge: {width: 2, steps: 60}
primary_metric: null
test: moderated
sweep: {}
search: {}
scenarios:
  classes: {}
  angle: {dataset.derive: rotation, train.flips: true, eval.judge.flips: true}
tuning:
  seeds: []
  settings: {}
  runs: {}
  code: {}
stop_at: 4
slurm: {}
device: cpu
gpus_per_run: 1
hang_seconds: 900.0
check: true
tensorboard: false
threads: 1
checkpoint_seconds: 120.0
keep_checkpoint: true
