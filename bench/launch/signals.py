from bench.common.processes import stop_as_on_ctrl_c  # noqa: F401  MOVED
