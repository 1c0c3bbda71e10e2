# R3GAN's networks and loss on CIFAR-10. It needs a GPU, for a day or more a run.
# The source trains on 250 million images in batches of 512, on several GPUs. This is a tenth of the images and a
# quarter of the batch, so do not expect its FID. docs/backbones.md lists the differences.
dataset: {name: cifar10}
designs: [projection, multi_output, mapped_projection, san]
baseline: projection
seeds: [0, 1, 2]
model: {backbone: r3gan}
train: {steps: 200000, batch_size: 128, generator_batch_size: 128, flips: true, ada: 0.6}
eval:
  every: 20000
  features: inception
  judge: {width: 64, steps: 12000, flips: true}
  metrics: [fid, intra_fid, class_accuracy, inception_score, recall, coverage, confusion]
slurm: {gpus: 1, timeout_min: 1440}
