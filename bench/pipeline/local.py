from bench.pipeline.command import slots, warning_if_slow  # noqa: F401  MOVED
