"""Utilities shared by all packages: errors, files, progress, randomness, hardware and augmentations."""
