dataset: {name: fashion_mnist, path: /usr/share/datasets/fashion-mnist, resolution: 16, channels: null,
  title: null}
designs:
- {name: input_concat, label: input_concat}
- {name: hidden_concat, label: hidden_concat}
- {name: acgan, label: acgan}
- {name: projection, label: projection}
- {name: unconditional, label: unconditional}
- {name: tacgan, label: tacgan}
- {name: adcgan, label: adcgan}
- {name: contragan, label: contragan}
- {name: reacgan, label: reacgan}
- {name: mhgan, label: mhgan}
- {name: omnigan, label: omnigan}
- {name: p2gan, label: p2gan}
- {name: ecgan, label: ecgan}
baseline: projection
seeds: [0, 1, 2]
model: {generator_width: 32, discriminator_width: 32, z_dim: 64}
train:
  steps: 1200
  d_steps: 1
  batch_size: 32
  generator_batch_size: 32
  lr: 0.001
  generator_lr: null
  discriminator_lr: null
  betas: [0.0, 0.9]
  decay_start: 0.5
  weight_decay: 0.0
  generator_weight_decay: null
  discriminator_weight_decay: null
  loss: hinge
  ema: 0.0
  flips: false
  diffaugment: []
  spectral_norm: true
  precision: float32
  compile: false
eval:
  every: 400
  samples: 5000
  features: judge
  weights: null
  reference: train
  real_samples: null
  metrics: [fid, intra_fid, class_accuracy, discriminator_accuracy, confusion]
  judge: {width: 16, steps: 1500, flips: true, seed: 0}
  batch_size: 100
sweep: {}
slurm: {}
device: auto
threads: 1
checkpoint_seconds: 120.0
