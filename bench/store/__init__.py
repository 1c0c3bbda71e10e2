"""The only code that knows the results folder's format, which docs/results-format.md describes."""
