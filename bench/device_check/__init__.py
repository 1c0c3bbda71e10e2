"""Check that a device computes correctly and has enough memory, and estimate how long an experiment takes on it."""
