"""The generator, one step, the loop and its checkpoints."""
