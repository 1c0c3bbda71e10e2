# The same three trials for every design, over the two learning rates, at fashion_zoo's length and on another seed.
# The ranges are narrowed to where the paper's four designs did best in a wider search. Every design keeps its default options.
# The trial with the lowest final intra-FID wins, even with a health warning. fashion_zoo reruns it on seeds 0 to 2.
dataset: {name: fashion_mnist, resolution: 16}
designs: [input_concat, hidden_concat, acgan, projection, unconditional, tacgan, adcgan, contragan, reacgan,
          mhgan, omnigan, p2gan, ecgan, multi_output, matching_aware, mapped_projection, san]
baseline: projection
seeds: [100]
model: {generator_width: 32, discriminator_width: 32, z_dim: 64}
train: {steps: 1200, d_steps: 1, batch_size: 32, generator_batch_size: 32, decay_start: 0.5, ema: 0.995}
search:
  trials: 3
  train.generator_lr: {log: [5e-4, 1.6e-3]}
  train.discriminator_lr: {log: [1.2e-3, 5e-3]}
eval:
  every: 1200
  samples: 5000
  features: judge
  judge: {width: 16, steps: 1500, flips: true}
  metrics: [fid, intra_fid, class_accuracy, recall, coverage, confusion]
threads: 1  # so that the results do not depend on the number of cores
