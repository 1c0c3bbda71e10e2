from bench.training.training_loop import restore_checkpoint  # noqa: F401  MOVED
