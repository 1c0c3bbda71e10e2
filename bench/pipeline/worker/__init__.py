"""What runs in a worker process: the shared preparation, one run, or the report."""
