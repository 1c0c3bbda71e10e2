from bench.analysis.comparison import Choices  # noqa: F401  MOVED
