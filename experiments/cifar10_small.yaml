# CIFAR-10 at 16 px, sized for a laptop's CPU. Metrics use the evaluation classifier's features.
# The learning rates were tuned on a JPEG copy of these images. The concat designs have the paper's form; `classes`
# compares their stronger one.
dataset: {name: cifar10, resolution: 16}
designs:
  - {name: input_concat, train: {generator_lr: 0.000284, discriminator_lr: 0.00138}}
  - {name: hidden_concat, train: {generator_lr: 0.000759, discriminator_lr: 0.00176}}
  - {name: acgan, train: {generator_lr: 0.000695, discriminator_lr: 0.00364}}
  - {name: projection, train: {generator_lr: 0.000759, discriminator_lr: 0.00176}}
baseline: projection
seeds: [0, 1, 2]
model: {generator_width: 32, discriminator_width: 32, z_dim: 64}
train: {steps: 3000, d_steps: 1, batch_size: 32, generator_batch_size: 32, decay_start: 0.5, ema: 0.995}
eval:
  every: 1000
  samples: 5000
  features: judge
  judge: {width: 16, steps: 1500, flips: true}
  metrics: [fid, intra_fid, class_accuracy, recall, coverage, confusion]
threads: 1  # so that the results do not depend on the number of cores
