# It relies on every default that format 4 changed.
dataset: {name: digits}
designs: [projection]
seeds: [0]
model: {generator_width: 2, discriminator_width: 2, z_dim: 2}
train: {steps: 8, d_steps: 1, batch_size: 8, generator_batch_size: 8, lr: 0.02, ema: 0.9, consistency: 10}
eval: {every: 4, samples: 60, features: judge, judge: {width: 2, steps: 60}}
scenarios:
  classes: {}
  angle: {dataset.derive: rotation, train.flips: true, eval.judge.flips: true}
device: cpu
threads: 1
