from bench.common.hardware import why_unusable  # noqa: F401  MOVED
