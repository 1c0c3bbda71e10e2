"""What runs in a worker process: the shared preparation, or one run."""
