from bench.training.diagnostics import probe  # noqa: F401  MOVED
