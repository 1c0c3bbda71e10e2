from bench.data.source import existing_path  # noqa: F401  MOVED
from bench.data.splits import MIN_PER_SPLIT  # noqa: F401  MOVED
