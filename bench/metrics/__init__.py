"""The catalog of metrics, which needs no torch, and the mathematics of the larger ones."""
