from bench.config.saved_experiment import read_saved  # noqa: F401  MOVED
