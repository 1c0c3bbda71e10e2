from bench import load_results  # noqa: F401  MOVED
