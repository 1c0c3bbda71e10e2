"""Turns an experiment file and its overrides into validated settings, and then into a specification of each run."""
