"""Runs tasks in local processes or on SLURM. It knows their folders, and nothing of what they do."""
