# StudioGAN's BigGAN recipe on CIFAR-10, for the designs that StudioGAN has published results for. It needs a GPU.
# The networks and the other training settings are the backbone's; docs/backbones.md lists the differences.
dataset: {name: cifar10}
designs:
  - projection
  - mhgan
  - contragan
  - adcgan
  - {name: reacgan, train: {batch_size: 128, generator_batch_size: 128, lr: 2.83e-4}}
baseline: projection
seeds: [0, 1, 2]
model: {backbone: biggan}
train: {flips: true}
eval:
  features: inception
  judge: {width: 64, steps: 12000, flips: true}
  metrics: [fid, intra_fid, class_accuracy, inception_score, recall, coverage, confusion]
slurm: {gpus: 1, timeout_min: 720}
