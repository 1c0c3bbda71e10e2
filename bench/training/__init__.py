"""Training a GAN: its batches, one step, the loop and its checkpoints."""
