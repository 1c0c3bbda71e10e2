from bench.data.classes import class_index, natural_order  # noqa: F401  MOVED
from bench.data.source import few  # noqa: F401  MOVED
