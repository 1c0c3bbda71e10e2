from bench.training.batches import Selection, select  # noqa: F401  MOVED
