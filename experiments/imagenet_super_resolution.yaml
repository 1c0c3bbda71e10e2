# The paper's super-resolution: ImageNet from 32 to 128 px (Miyato and Koyama, ICLR 2018), with no pixel loss.
# dataset.path is as for imagenet128, and the prepared images take another 66 GB of the cache.
# Each of the generator's two doublings takes 128 of the latent's dimensions.
dataset: {name: custom, path: ../data/imagenet, resolution: 128, title: ImageNet, condition: low_resolution, factor: 4}
designs: [hidden_concat, projection]
baseline: projection
seeds: [0, 1, 2]
model: {z_dim: 256}
train: {steps: 100000, d_steps: 5, batch_size: 16, generator_batch_size: 16, lr: 2e-4, decay_start: 0.5}
eval:
  every: 25000
  features: inception
  judge: {width: 64, steps: 100000, flips: true}
  real_samples: 50000  # CFID holds their features and conditions in memory
slurm: {gpus: 1, timeout_min: 1440}
