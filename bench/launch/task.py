from types import SimpleNamespace  # noqa: F401, RUF100  MOVED

from bench.launch.workers import Resources, execute  # noqa: F401, RUF100  MOVED

ExitStatus = SimpleNamespace(FAILED="failed")  # noqa: F401, RUF100  MOVED
Monitor = None  # noqa: F401, RUF100  MOVED
