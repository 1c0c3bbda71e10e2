# Written by bench.run (29c3baf2).
dataset: {name: cifar10, resolution: 16}
designs:
- {name: input_concat, label: input_concat}
- {name: hidden_concat, label: hidden_concat}
- {name: acgan, label: acgan}
- {name: projection, label: projection}
baseline: projection
seeds: [0, 1, 2, 3, 4]
adaptive: {max_seeds: 5, margin: 0.25}
model: {z_dim: 64}
train:
  steps: 10000
  d_steps: 1
  batch_size: 32
  generator_batch_size: 32
  loss: hinge
  betas: [0, 0.9]
  decay_start: 0.5
  ema: 0.995
eval:
  every: 2500
  samples: 10000
  features: judge
  also_features:
  - {name: timm:resnet18.a1_in1k, size: 64}
  judge: {width: 16, steps: 3000, flips: true}
  metrics: [fid, intra_fid, class_accuracy, recall]
primary_metric: intra_fid
sweep: {}
search: {}
scenarios:
  cifar10-dcgan: {model.backbone: dcgan, model.generator_width: 16, model.discriminator_parameters: 100000.0, designs.input_concat.separate_norm: true, designs.input_concat.label_scale: 2.95, designs.input_concat.train.generator_lr: 0.000313, designs.input_concat.train.discriminator_lr: 0.00387, designs.hidden_concat.separate_norm: true, designs.hidden_concat.label_scale: 6.52, designs.hidden_concat.after_block: 3, designs.hidden_concat.train.generator_lr: 0.000375, designs.hidden_concat.train.discriminator_lr: 0.000869, designs.acgan.class_weight: 2.89, designs.acgan.classify_fakes: false, designs.acgan.train.generator_lr: 0.000219, designs.acgan.train.discriminator_lr: 0.0025, designs.projection.train.generator_lr: 0.000528, designs.projection.train.discriminator_lr: 0.00102, dataset.path: path-not-stored/1/cifar10}
  cifar10-sngan: {model.backbone: sngan, model.generator_width: 32, model.discriminator_parameters: 50000.0, designs.input_concat.separate_norm: true, designs.input_concat.label_scale: 0.696, designs.input_concat.train.generator_lr: 0.000528, designs.input_concat.train.discriminator_lr: 0.00102, designs.hidden_concat.separate_norm: true, designs.hidden_concat.label_scale: 7.82, designs.hidden_concat.after_block: 1, designs.hidden_concat.train.generator_lr: 0.000313, designs.hidden_concat.train.discriminator_lr: 0.00387, designs.acgan.class_weight: 0.222, designs.acgan.classify_fakes: false, designs.acgan.train.generator_lr: 0.000946, designs.acgan.train.discriminator_lr: 0.00143, designs.projection.train.generator_lr: 0.000528, designs.projection.train.discriminator_lr: 0.00102, dataset.path: path-not-stored/1/cifar10}
  cifar100-dcgan: {dataset.name: cifar100, eval.samples: 25000, model.backbone: dcgan, model.generator_width: 16, model.discriminator_parameters: 190000.0, designs.input_concat.separate_norm: true, designs.input_concat.label_scale: 2.95, designs.input_concat.train.generator_lr: 0.000313, designs.input_concat.train.discriminator_lr: 0.00387, designs.hidden_concat.separate_norm: true, designs.hidden_concat.label_scale: 7.82, designs.hidden_concat.after_block: 2, designs.hidden_concat.train.generator_lr: 0.000313, designs.hidden_concat.train.discriminator_lr: 0.00387, designs.acgan.class_weight: 0.339, designs.acgan.classify_fakes: true, designs.acgan.train.generator_lr: 0.000375, designs.acgan.train.discriminator_lr: 0.000869, designs.projection.train.generator_lr: 0.000528, designs.projection.train.discriminator_lr: 0.00102, dataset.path: path-not-stored/2/cifar100}
  cifar100-sngan: {dataset.name: cifar100, eval.samples: 25000, model.backbone: sngan, model.generator_width: 32, model.discriminator_parameters: 52000.0, designs.input_concat.separate_norm: true, designs.input_concat.label_scale: 5.24, designs.input_concat.train.generator_lr: 0.000375, designs.input_concat.train.discriminator_lr: 0.000869, designs.hidden_concat.separate_norm: true, designs.hidden_concat.label_scale: 7.82, designs.hidden_concat.after_block: 1, designs.hidden_concat.train.generator_lr: 0.000313, designs.hidden_concat.train.discriminator_lr: 0.00387, designs.acgan.class_weight: 0.283, designs.acgan.classify_fakes: false, designs.acgan.train.generator_lr: 0.000757, designs.acgan.train.discriminator_lr: 0.00783, designs.projection.train.generator_lr: 0.00066, designs.projection.train.discriminator_lr: 0.00452, dataset.path: path-not-stored/2/cifar100}
tuning:
  seeds: [100]
  settings: {input_concat: 16, hidden_concat: 16, acgan: 16, projection: 16}
  runs: {input_concat: 16, hidden_concat: 16, acgan: 16, projection: 16}
  steps: {input_concat: 10000, hidden_concat: 10000, acgan: 10000, projection: 10000}
  code: {}
stop_at: null
device: auto
gpus_per_run: 1
hang_seconds: 900.0
check: true
tensorboard: false
threads: 1
checkpoint_seconds: 120.0
keep_checkpoint: true
