"""Runs tasks on a SLURM cluster."""
