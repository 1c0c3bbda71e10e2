from bench.store import task_files  # noqa: F401, RUF100  MOVED

MALFORMED = (ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError)  # noqa: F401, RUF100  MOVED
read_failure = task_files.Failure.read  # noqa: F401, RUF100  MOVED
Failure = lambda cause, log: task_files.Failure(cause=cause)  # noqa: E731  MOVED
write_failure = lambda folder, failure: failure.write(folder)  # noqa: E731  MOVED
