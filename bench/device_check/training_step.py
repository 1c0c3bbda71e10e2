from bench.device_check.agreement import compile_and_compare, eager_gap  # noqa: F401  MOVED
