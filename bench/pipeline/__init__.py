"""Runs an experiment: plans the work that its results folder still lacks, and launches it locally or on SLURM."""
