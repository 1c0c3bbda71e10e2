from bench.oracle_study import log_ratio  # noqa: F401  MOVED
from bench.oracle_study import log_ratio as gaussian_y  # noqa: F401  MOVED
