# Is projection better than bicubic enlargement, and bicubic better than concat? The paper's super-resolution at a small
# scale: from 8 to 32 px, on the JPEG copy of CIFAR-10 (see cifar10_jpeg), with no pixel loss. It needs a GPU.
# The plan: no design is tuned, the primary metric is class accuracy, as in the paper, and each design gets three seeds.
dataset:
  name: custom
  path: ../data/cifar10-jpeg.tar.xz
  resolution: 32
  title: CIFAR-10 (JPEG copy)
  condition: low_resolution
  factor: 4
designs: [hidden_concat, projection]
baseline: projection
seeds: [0, 1, 2]
model: {generator_width: 32, discriminator_width: 32}
train: {steps: 4000, d_steps: 2, batch_size: 64, generator_batch_size: 64, decay_start: 0.5, precision: bf16}
eval:
  every: 4000
  samples: 20000
  features: judge
  judge: {width: 32, steps: 4000, flips: true}
primary_metric: class_accuracy
