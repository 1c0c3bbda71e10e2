from bench.data.source import Vectors  # noqa: F401  MOVED
