from bench.metrics.catalog import Metric, metric  # noqa: F401  MOVED
from bench.metrics.catalog import OwnMetric as MetricFunction  # noqa: F401  MOVED
