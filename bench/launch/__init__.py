"""Runs tasks in local worker processes or on SLURM. Nothing here depends on what a task does."""
